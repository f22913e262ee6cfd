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
    else if (byte == '&')
        fputs("&amp;", out); /* Graphviz expands entities in plain labels too */
    else if (format == RVG_FORMAT_JSON)
        fprintf(out, "\\u%04x", byte < 0x80 ? byte : 0xfffd);
    else
        fprintf(out, format == RVG_FORMAT_DOT ? "\\\\x%02x" : "\\x%02x", byte);
}

/* The bytes at the start of `text` that stand for themselves. */
static size_t plain_length(rvg_format format, const char *text)
{
    bool is_dot = format == RVG_FORMAT_DOT, is_quoted = is_dot || format == RVG_FORMAT_JSON;

    for (const char *end = text;;) {
        int length = printable_length((const unsigned char *)end);

        if (!length || (is_quoted && (*end == '"' || *end == '\\')) || (is_dot && *end == '&'))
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
