#include <string.h>

#include "explain/report.h"

/* The bytes of the printable UTF-8 character at `text`; 0 for a control or a malformed one. */
static int printable_length(const unsigned char *text)
{
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    int length = __builtin_clz(~((unsigned)*text << 24));
    uint32_t code = *text & 0x7fU >> length;

    if (length == 0)
        return code >= ' ' && code != 0x7f;
    if (length == 1 || length > 4)
        return 0;
    for (int i = 1; i < length; i++) {
        if (text[i] >> 6 != 2)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length
                                                                                         : 0;
}

static void write_escape(FILE *out, rvg_format format, unsigned char byte)
{
    if (byte == '"' || byte == '\\')
        fprintf(out, "\\%c", byte);
    else if (format == RVG_FORMAT_JSON)
        fprintf(out, "\\u%04x", byte < 0x80 ? byte : 0xfffd);
    else
        fprintf(out, "\\x%02x", byte);
}

/* The bytes at the start of `text` that stand for themselves. */
static size_t plain_length(rvg_format format, const char *text)
{
    for (const char *end = text;;) {
        int length = printable_length((const unsigned char *)end);

        if (!length || (format == RVG_FORMAT_JSON && (*end == '"' || *end == '\\')))
            return end - text;
        end += length;
    }
}

void write_escaped(FILE *out, rvg_format format, const char *text)
{
    for (;; text++) {
        size_t length = plain_length(format, text);

        fwrite(text, 1, length, out);
        text += length;
        if (!*text)
            return;
        write_escape(out, format, *text);
    }
}

/* U+FFFE and U+FFFF are the printable characters that XML, and so SVG, forbids. */
static int drawable_length(const char *text)
{
    bool is_forbidden = !strncmp(text, "\xef\xbf\xbe", 3) || !strncmp(text, "\xef\xbf\xbf", 3);

    return is_forbidden ? 0 : printable_length((const unsigned char *)text);
}

/* YAML forbids those two as well, and ends a line at U+2028 and U+2029. */
void write_yaml_comment(FILE *out, const char *text)
{
    while (*text) {
        bool ends_line = !strncmp(text, "\xe2\x80\xa8", 3) || !strncmp(text, "\xe2\x80\xa9", 3);
        int length = ends_line ? 0 : drawable_length(text);

        if (length)
            fwrite(text, 1, length, out);
        else
            write_escape(out, RVG_FORMAT_TEXT, *text);
        text += length ? length : 1;
    }
}

/* Graphviz expands escapes once in a label, and twice in a tooltip. It expands entities in both. */
static void write_dot_character(FILE *out, enum dot_string kind, const char *at, int length)
{
    const char *backslash = kind == DOT_TOOLTIP ? "\\\\\\\\" : "\\\\";

    if (!length)
        fprintf(out, "%sx%02x", backslash, (unsigned char)*at);
    else if (*at == '\\')
        fputs(backslash, out);
    else if (*at == '"')
        fputs("\\\"", out);
    else if (*at == '&')
        fputs("&amp;", out);
    else
        fwrite(at, 1, length, out);
}

/* Graphviz reads no string of more than 16 KiB, and places no node wider than 65,535 points. */
void write_dot_string(FILE *out, enum dot_string kind, const char *text)
{
    enum { END_BYTES = 120 };
    size_t size = strlen(text);
    bool is_cut = false;

    for (size_t at = 0; at < size;) {
        int length = drawable_length(text + at);

        if (at < END_BYTES || size - at <= END_BYTES) {
            write_dot_character(out, kind, text + at, length);
        } else if (!is_cut) {
            fputs("...", out);
            is_cut = true;
        }
        at += length ? length : 1;
    }
}
