/* Every instruction that a generator can emit, as X(NAME, FORMAT, bits). The mnemonic is the name
 * in lower case with dots for underscores. The encoder and the disassembler both derive from this.
 */
#ifndef CPU_RV64_ASM_INSTRUCTION_TABLE_H
#define CPU_RV64_ASM_INSTRUCTION_TABLE_H

/* clang-format off */
#define SCALAR_BITS(opcode, funct3, funct7) ((opcode) | (funct3) << 12 | (uint32_t)(funct7) << 25)
#define FLOAT_BITS(funct7, funct3, rs2) (SCALAR_BITS(0x53, funct3, funct7) | (rs2) << 20)

#define INTEGER_INSTRUCTIONS(X)                        \
    X(LUI,    UPPER,   0x37)                           \
    X(JAL,    JUMP,    0x6f)                           \
    X(JALR,   LOAD,    0x67)                           \
    X(BEQ,    BRANCH,  SCALAR_BITS(0x63, 0, 0))        \
    X(BNE,    BRANCH,  SCALAR_BITS(0x63, 1, 0))        \
    X(BLT,    BRANCH,  SCALAR_BITS(0x63, 4, 0))        \
    X(BGE,    BRANCH,  SCALAR_BITS(0x63, 5, 0))        \
    X(BLTU,   BRANCH,  SCALAR_BITS(0x63, 6, 0))        \
    X(BGEU,   BRANCH,  SCALAR_BITS(0x63, 7, 0))        \
    X(LB,     LOAD,    SCALAR_BITS(0x03, 0, 0))        \
    X(LH,     LOAD,    SCALAR_BITS(0x03, 1, 0))        \
    X(LW,     LOAD,    SCALAR_BITS(0x03, 2, 0))        \
    X(LD,     LOAD,    SCALAR_BITS(0x03, 3, 0))        \
    X(LBU,    LOAD,    SCALAR_BITS(0x03, 4, 0))        \
    X(LHU,    LOAD,    SCALAR_BITS(0x03, 5, 0))        \
    X(LWU,    LOAD,    SCALAR_BITS(0x03, 6, 0))        \
    X(SB,     STORE,   SCALAR_BITS(0x23, 0, 0))        \
    X(SH,     STORE,   SCALAR_BITS(0x23, 1, 0))        \
    X(SW,     STORE,   SCALAR_BITS(0x23, 2, 0))        \
    X(SD,     STORE,   SCALAR_BITS(0x23, 3, 0))        \
    X(ADDI,   XXI,     SCALAR_BITS(0x13, 0, 0))        \
    X(SLTI,   XXI,     SCALAR_BITS(0x13, 2, 0))        \
    X(SLTIU,  XXI,     SCALAR_BITS(0x13, 3, 0))        \
    X(XORI,   XXI,     SCALAR_BITS(0x13, 4, 0))        \
    X(ORI,    XXI,     SCALAR_BITS(0x13, 6, 0))        \
    X(ANDI,   XXI,     SCALAR_BITS(0x13, 7, 0))        \
    X(ADDIW,  XXI,     SCALAR_BITS(0x1b, 0, 0))        \
    X(SLLI,   SHIFT,   SCALAR_BITS(0x13, 1, 0))        \
    X(SRLI,   SHIFT,   SCALAR_BITS(0x13, 5, 0))        \
    X(SRAI,   SHIFT,   SCALAR_BITS(0x13, 5, 0x20))     \
    X(ADD,    XXX,     SCALAR_BITS(0x33, 0, 0))        \
    X(SUB,    XXX,     SCALAR_BITS(0x33, 0, 0x20))     \
    X(SLL,    XXX,     SCALAR_BITS(0x33, 1, 0))        \
    X(SLT,    XXX,     SCALAR_BITS(0x33, 2, 0))        \
    X(SLTU,   XXX,     SCALAR_BITS(0x33, 3, 0))        \
    X(XOR,    XXX,     SCALAR_BITS(0x33, 4, 0))        \
    X(SRL,    XXX,     SCALAR_BITS(0x33, 5, 0))        \
    X(SRA,    XXX,     SCALAR_BITS(0x33, 5, 0x20))     \
    X(OR,     XXX,     SCALAR_BITS(0x33, 6, 0))        \
    X(AND,    XXX,     SCALAR_BITS(0x33, 7, 0))        \
    X(MUL,    XXX,     SCALAR_BITS(0x33, 0, 1))        \
    X(MULH,   XXX,     SCALAR_BITS(0x33, 1, 1))        \
    X(DIV,    XXX,     SCALAR_BITS(0x33, 4, 1))        \
    X(DIVU,   XXX,     SCALAR_BITS(0x33, 5, 1))        \
    X(REM,    XXX,     SCALAR_BITS(0x33, 6, 1))        \
    X(REMU,   XXX,     SCALAR_BITS(0x33, 7, 1))        \
    X(ADDW,   XXX,     SCALAR_BITS(0x3b, 0, 0))        \
    X(SUBW,   XXX,     SCALAR_BITS(0x3b, 0, 0x20))     \
    X(MULW,   XXX,     SCALAR_BITS(0x3b, 0, 1))        \
    X(CSRRW,  CSR,     SCALAR_BITS(0x73, 1, 0))        \
    X(CSRRS,  CSR,     SCALAR_BITS(0x73, 2, 0))        \
    X(CSRRWI, CSR_IMM, SCALAR_BITS(0x73, 5, 0))

/* Where a rounding mode is not an operand, it is 7: that of frm. */
#define FLOAT_INSTRUCTIONS(X)                          \
    X(FLH,       FLOAD,  SCALAR_BITS(0x07, 1, 0))      \
    X(FLW,       FLOAD,  SCALAR_BITS(0x07, 2, 0))      \
    X(FLD,       FLOAD,  SCALAR_BITS(0x07, 3, 0))      \
    X(FSW,       FSTORE, SCALAR_BITS(0x27, 2, 0))      \
    X(FSD,       FSTORE, SCALAR_BITS(0x27, 3, 0))      \
    X(FMADD_S,   FFFF,   SCALAR_BITS(0x43, 7, 0))      \
    X(FNMSUB_S,  FFFF,   SCALAR_BITS(0x4b, 7, 0))      \
    X(FADD_S,    FFF,    FLOAT_BITS(0x00, 7, 0))       \
    X(FSUB_S,    FFF,    FLOAT_BITS(0x04, 7, 0))       \
    X(FMUL_S,    FFF,    FLOAT_BITS(0x08, 7, 0))       \
    X(FDIV_S,    FFF,    FLOAT_BITS(0x0c, 7, 0))       \
    X(FSQRT_S,   FF,     FLOAT_BITS(0x2c, 7, 0))       \
    X(FSGNJ_S,   FFF,    FLOAT_BITS(0x10, 0, 0))       \
    X(FSGNJN_S,  FFF,    FLOAT_BITS(0x10, 1, 0))       \
    X(FSGNJX_S,  FFF,    FLOAT_BITS(0x10, 2, 0))       \
    X(FMIN_S,    FFF,    FLOAT_BITS(0x14, 0, 0))       \
    X(FMAX_S,    FFF,    FLOAT_BITS(0x14, 1, 0))       \
    X(FLE_S,     XFF,    FLOAT_BITS(0x50, 0, 0))       \
    X(FLT_S,     XFF,    FLOAT_BITS(0x50, 1, 0))       \
    X(FEQ_S,     XFF,    FLOAT_BITS(0x50, 2, 0))       \
    X(FCVT_W_S,  XF_RM,  FLOAT_BITS(0x60, 0, 0))       \
    X(FCVT_S_W,  FX,     FLOAT_BITS(0x68, 7, 0))       \
    X(FCVT_S_L,  FX,     FLOAT_BITS(0x68, 7, 2))       \
    X(FMV_X_W,   XF,     FLOAT_BITS(0x70, 0, 0))       \
    X(FMV_W_X,   FX,     FLOAT_BITS(0x78, 0, 0))

/* Bit 25 is set: unmasked. */
#define ACCESS_BITS(opcode, width, mode) ((opcode) | (width) << 12 | 1 << 25 | (mode) << 26)
#define WHOLE_BITS(opcode, count) (ACCESS_BITS(opcode, 0, 0) | 8 << 20 | ((count) - 1u) << 29)

#define ACCESSES(X, bits, width)                                \
    X(VLE##bits##_V,    V_UNIT,    ACCESS_BITS(0x07, width, 0)) \
    X(VLUXEI##bits##_V, V_INDEXED, ACCESS_BITS(0x07, width, 1)) \
    X(VLSE##bits##_V,   V_STRIDED, ACCESS_BITS(0x07, width, 2)) \
    X(VSE##bits##_V,    V_UNIT,    ACCESS_BITS(0x27, width, 0)) \
    X(VSUXEI##bits##_V, V_INDEXED, ACCESS_BITS(0x27, width, 1)) \
    X(VSSE##bits##_V,   V_STRIDED, ACCESS_BITS(0x27, width, 2))

#define WHOLE_REGISTERS(X, count)                     \
    X(VL##count##RE8_V, V_WHOLE, WHOLE_BITS(0x07, count)) \
    X(VL##count##RE16_V, V_WHOLE, WHOLE_BITS(0x07, count) | 5 << 12) \
    X(VL##count##RE32_V, V_WHOLE, WHOLE_BITS(0x07, count) | 6 << 12) \
    X(VS##count##R_V,   V_WHOLE, WHOLE_BITS(0x27, count)) \
    X(VMV##count##R_V,  V_COPY,  OPIVI(0x27) | ((count) - 1) << 15)

#define VECTOR_MEMORY_INSTRUCTIONS(X)                                                          \
    X(VSETVLI,  VSETVLI,  SCALAR_BITS(0x57, 7, 0))                                             \
    X(VSETIVLI, VSETIVLI, SCALAR_BITS(0x57, 7, 0x60))                                          \
    ACCESSES(X, 8, 0) ACCESSES(X, 16, 5) ACCESSES(X, 32, 6) ACCESSES(X, 64, 7)                 \
    WHOLE_REGISTERS(X, 1) WHOLE_REGISTERS(X, 2) WHOLE_REGISTERS(X, 4) WHOLE_REGISTERS(X, 8)    \
    X(VLM_V, V_WHOLE, ACCESS_BITS(0x07, 0, 0) | 11 << 20)                                      \
    X(VSM_V, V_WHOLE, ACCESS_BITS(0x27, 0, 0) | 11 << 20)

/* The specification's operand categories, and its funct6. */
#define VECTOR_BITS(category, funct6) (0x57 | (category) << 12 | 1 << 25 | (uint32_t)(funct6) << 26)
#define OPIVV(funct6) VECTOR_BITS(0, funct6)
#define OPFVV(funct6) VECTOR_BITS(1, funct6)
#define OPMVV(funct6) VECTOR_BITS(2, funct6)
#define OPIVI(funct6) VECTOR_BITS(3, funct6)
#define OPIVX(funct6) VECTOR_BITS(4, funct6)
#define OPFVF(funct6) VECTOR_BITS(5, funct6)
#define OPMVX(funct6) VECTOR_BITS(6, funct6)
#define READS_V0(bits) ((bits) & ~(1u << 25))

/* Families. `stem` ends with the letter for the first source: V, or W where that is wide. */
#define I_VX(ROW, stem, f)  ROW(stem##V, VVV, OPIVV(f)) ROW(stem##X, VVX, OPIVX(f))
#define I_XI(ROW, stem, f)  ROW(stem##X, VVX, OPIVX(f)) ROW(stem##I, VVI, OPIVI(f))
#define I_XU(ROW, stem, f)  ROW(stem##X, VVX, OPIVX(f)) ROW(stem##I, VVU, OPIVI(f))
#define I_VXI(ROW, stem, f) ROW(stem##V, VVV, OPIVV(f)) I_XI(ROW, stem, f)
#define I_VXU(ROW, stem, f) ROW(stem##V, VVV, OPIVV(f)) I_XU(ROW, stem, f)
#define M_VX(ROW, stem, f)  ROW(stem##V, VVV, OPMVV(f)) ROW(stem##X, VVX, OPMVX(f))
#define M_FMA(ROW, stem, f) ROW(stem##V, FMA_V, OPMVV(f)) ROW(stem##X, FMA_X, OPMVX(f))
#define F_VF(ROW, stem, f)  ROW(stem##V, VVV, OPFVV(f)) ROW(stem##F, VVF, OPFVF(f))
#define F_FMA(ROW, stem, f) ROW(stem##V, FMA_V, OPFVV(f)) ROW(stem##F, FMA_F, OPFVF(f))
#define M_UNARY(ROW, name, f, selector) ROW(name, VV, OPMVV(f) | (selector) << 15)
#define F_UNARY(ROW, name, f, selector) ROW(name, VV, OPFVV(f) | (selector) << 15)

#define VECTOR_INTEGER_INSTRUCTIONS(X)                                                         \
    I_VXI(X, VADD_V, 0x00)     I_VX(X, VSUB_V, 0x02)      I_XI(X, VRSUB_V, 0x03)               \
    I_VX(X, VMINU_V, 0x04)     I_VX(X, VMIN_V, 0x05)                                           \
    I_VX(X, VMAXU_V, 0x06)     I_VX(X, VMAX_V, 0x07)                                           \
    I_VXI(X, VAND_V, 0x09)     I_VXI(X, VOR_V, 0x0a)      I_VXI(X, VXOR_V, 0x0b)               \
    I_VXI(X, VMSEQ_V, 0x18)    I_VXI(X, VMSNE_V, 0x19)                                         \
    I_VX(X, VMSLTU_V, 0x1a)    I_VX(X, VMSLT_V, 0x1b)                                          \
    I_VXI(X, VMSLEU_V, 0x1c)   I_VXI(X, VMSLE_V, 0x1d)                                         \
    I_XI(X, VMSGTU_V, 0x1e)    I_XI(X, VMSGT_V, 0x1f)                                          \
    I_VXI(X, VSADDU_V, 0x20)   I_VXI(X, VSADD_V, 0x21)                                         \
    I_VX(X, VSSUBU_V, 0x22)    I_VX(X, VSSUB_V, 0x23)     I_VX(X, VSMUL_V, 0x27)               \
    I_VXU(X, VSLL_V, 0x25)     I_VXU(X, VSRL_V, 0x28)     I_VXU(X, VSRA_V, 0x29)               \
    I_VXU(X, VSSRL_V, 0x2a)    I_VXU(X, VSSRA_V, 0x2b)                                         \
    I_VXU(X, VNSRL_W, 0x2c)    I_VXU(X, VNSRA_W, 0x2d)                                         \
    I_VXU(X, VNCLIPU_W, 0x2e)  I_VXU(X, VNCLIP_W, 0x2f)                                        \
    M_VX(X, VDIVU_V, 0x20)     M_VX(X, VDIV_V, 0x21)                                           \
    M_VX(X, VREMU_V, 0x22)     M_VX(X, VREM_V, 0x23)                                           \
    M_VX(X, VMULHU_V, 0x24)    M_VX(X, VMUL_V, 0x25)      M_VX(X, VMULH_V, 0x27)               \
    M_FMA(X, VMADD_V, 0x29)    M_FMA(X, VNMSUB_V, 0x2b)                                        \
    M_FMA(X, VMACC_V, 0x2d)    M_FMA(X, VNMSAC_V, 0x2f)                                        \
    M_VX(X, VWADDU_V, 0x30)    M_VX(X, VWADD_V, 0x31)                                          \
    M_VX(X, VWSUBU_V, 0x32)    M_VX(X, VWSUB_V, 0x33)                                          \
    M_VX(X, VWADDU_W, 0x34)    M_VX(X, VWADD_W, 0x35)                                          \
    M_VX(X, VWSUBU_W, 0x36)    M_VX(X, VWSUB_W, 0x37)                                          \
    M_VX(X, VWMULU_V, 0x38)    M_VX(X, VWMULSU_V, 0x3a)   M_VX(X, VWMUL_V, 0x3b)               \
    M_FMA(X, VWMACCU_V, 0x3c)  M_FMA(X, VWMACC_V, 0x3d)   M_FMA(X, VWMACCSU_V, 0x3f)           \
    X(VWMACCUS_VX, FMA_X, OPMVX(0x3e))                                                         \
    M_UNARY(X, VZEXT_VF8, 0x12, 2)  M_UNARY(X, VSEXT_VF8, 0x12, 3)                             \
    M_UNARY(X, VZEXT_VF4, 0x12, 4)  M_UNARY(X, VSEXT_VF4, 0x12, 5)                             \
    M_UNARY(X, VZEXT_VF2, 0x12, 6)  M_UNARY(X, VSEXT_VF2, 0x12, 7)

#define VECTOR_FLOAT_INSTRUCTIONS(X)                                                           \
    F_VF(X, VFADD_V, 0x00)     F_VF(X, VFSUB_V, 0x02)     X(VFRSUB_VF, VVF, OPFVF(0x27))       \
    F_VF(X, VFMUL_V, 0x24)     F_VF(X, VFDIV_V, 0x20)     X(VFRDIV_VF, VVF, OPFVF(0x21))       \
    F_VF(X, VFMIN_V, 0x04)     F_VF(X, VFMAX_V, 0x06)                                          \
    F_VF(X, VFSGNJ_V, 0x08)    F_VF(X, VFSGNJN_V, 0x09)   F_VF(X, VFSGNJX_V, 0x0a)             \
    F_VF(X, VMFEQ_V, 0x18)     F_VF(X, VMFLE_V, 0x19)     X(VMFGE_VF, VVF, OPFVF(0x1f))        \
    F_VF(X, VMFNE_V, 0x1c)     F_VF(X, VMFLT_V, 0x1b)     X(VMFGT_VF, VVF, OPFVF(0x1d))        \
    F_FMA(X, VFMADD_V, 0x28)   F_FMA(X, VFNMADD_V, 0x29)                                       \
    F_FMA(X, VFMSUB_V, 0x2a)   F_FMA(X, VFNMSUB_V, 0x2b)                                       \
    F_FMA(X, VFMACC_V, 0x2c)   F_FMA(X, VFNMACC_V, 0x2d)                                       \
    F_FMA(X, VFMSAC_V, 0x2e)   F_FMA(X, VFNMSAC_V, 0x2f)                                       \
    F_VF(X, VFWADD_V, 0x30)    F_VF(X, VFWADD_W, 0x34)                                         \
    F_VF(X, VFWMUL_V, 0x38)    F_FMA(X, VFWMACC_V, 0x3c)                                       \
    X(VFWMACCBF16_VF, FMA_F, OPFVF(0x3b))                                                      \
    F_UNARY(X, VFSQRT_V, 0x13, 0)            F_UNARY(X, VFRSQRT7_V, 0x13, 4)                   \
    F_UNARY(X, VFREC7_V, 0x13, 5)            F_UNARY(X, VFCLASS_V, 0x13, 16)                   \
    F_UNARY(X, VFCVT_XU_F_V, 0x12, 0)        F_UNARY(X, VFCVT_X_F_V, 0x12, 1)                  \
    F_UNARY(X, VFCVT_F_XU_V, 0x12, 2)        F_UNARY(X, VFCVT_F_X_V, 0x12, 3)                  \
    F_UNARY(X, VFCVT_RTZ_XU_F_V, 0x12, 6)    F_UNARY(X, VFCVT_RTZ_X_F_V, 0x12, 7)              \
    F_UNARY(X, VFWCVT_XU_F_V, 0x12, 8)       F_UNARY(X, VFWCVT_X_F_V, 0x12, 9)                 \
    F_UNARY(X, VFWCVT_F_XU_V, 0x12, 10)      F_UNARY(X, VFWCVT_F_X_V, 0x12, 11)                \
    F_UNARY(X, VFWCVT_F_F_V, 0x12, 12)       F_UNARY(X, VFWCVT_RTZ_X_F_V, 0x12, 15)            \
    F_UNARY(X, VFNCVT_XU_F_W, 0x12, 16)      F_UNARY(X, VFNCVT_X_F_W, 0x12, 17)                \
    F_UNARY(X, VFNCVT_F_XU_W, 0x12, 18)      F_UNARY(X, VFNCVT_F_X_W, 0x12, 19)                \
    F_UNARY(X, VFNCVT_F_F_W, 0x12, 20)       F_UNARY(X, VFNCVT_ROD_F_F_W, 0x12, 21)            \
    F_UNARY(X, VFNCVT_RTZ_X_F_W, 0x12, 23)

#define VECTOR_CROSS_LANE_INSTRUCTIONS(X)                                                      \
    X(VREDSUM_VS, VVV, OPMVV(0x00))          X(VREDAND_VS, VVV, OPMVV(0x01))                   \
    X(VREDOR_VS, VVV, OPMVV(0x02))           X(VREDXOR_VS, VVV, OPMVV(0x03))                   \
    X(VREDMINU_VS, VVV, OPMVV(0x04))         X(VREDMIN_VS, VVV, OPMVV(0x05))                   \
    X(VREDMAXU_VS, VVV, OPMVV(0x06))         X(VREDMAX_VS, VVV, OPMVV(0x07))                   \
    X(VWREDSUMU_VS, VVV, OPIVV(0x30))        X(VWREDSUM_VS, VVV, OPIVV(0x31))                  \
    X(VFREDUSUM_VS, VVV, OPFVV(0x01))        X(VFREDOSUM_VS, VVV, OPFVV(0x03))                 \
    X(VFREDMIN_VS, VVV, OPFVV(0x05))         X(VFREDMAX_VS, VVV, OPFVV(0x07))                  \
    X(VMANDN_MM, MASKS, OPMVV(0x18))         X(VMAND_MM, MASKS, OPMVV(0x19))                   \
    X(VMOR_MM, MASKS, OPMVV(0x1a))           X(VMXOR_MM, MASKS, OPMVV(0x1b))                   \
    X(VMORN_MM, MASKS, OPMVV(0x1c))          X(VMNAND_MM, MASKS, OPMVV(0x1d))                  \
    X(VMNOR_MM, MASKS, OPMVV(0x1e))          X(VMXNOR_MM, MASKS, OPMVV(0x1f))                  \
    X(VCPOP_M, COUNT_MASK, OPMVV(0x10) | 16 << 15)                                             \
    X(VFIRST_M, COUNT_MASK, OPMVV(0x10) | 17 << 15)                                            \
    M_UNARY(X, VIOTA_M, 0x14, 16)            X(VID_V, V, OPMVV(0x14) | 17 << 15)               \
    X(VMERGE_VVM, MERGE_V, READS_V0(OPIVV(0x17)))  X(VMV_V_V, MOVE_V, OPIVV(0x17))             \
    X(VMERGE_VXM, MERGE_X, READS_V0(OPIVX(0x17)))  X(VMV_V_X, MOVE_X, OPIVX(0x17))             \
    X(VMERGE_VIM, MERGE_I, READS_V0(OPIVI(0x17)))  X(VMV_V_I, MOVE_I, OPIVI(0x17))             \
    X(VFMERGE_VFM, MERGE_F, READS_V0(OPFVF(0x17))) X(VFMV_V_F, MOVE_F, OPFVF(0x17))            \
    X(VMV_X_S, TO_X, OPMVV(0x10))            X(VMV_S_X, MOVE_X, OPMVX(0x10))                   \
    X(VFMV_F_S, TO_F, OPFVV(0x10))           X(VFMV_S_F, MOVE_F, OPFVF(0x10))                  \
    I_XU(X, VSLIDEUP_V, 0x0e)                I_XU(X, VSLIDEDOWN_V, 0x0f)                       \
    X(VSLIDE1UP_VX, VVX, OPMVX(0x0e))        X(VSLIDE1DOWN_VX, VVX, OPMVX(0x0f))               \
    X(VFSLIDE1UP_VF, VVF, OPFVF(0x0e))       X(VFSLIDE1DOWN_VF, VVF, OPFVF(0x0f))              \
    I_VXU(X, VRGATHER_V, 0x0c)               X(VRGATHEREI16_VV, VVV, OPIVV(0x0e))              \
    X(VCOMPRESS_VM, MASKS, OPMVV(0x17))

/* SpacemiT's Xsmtvdot. The letters tell whether each source is signed, and a digit how many rows
 * the first one slides. */
#define MATRIX_SIGNS(X, stem, FORMAT, bits)                                                    \
    X(stem##U, FORMAT, bits)              X(stem##US, FORMAT, (bits) | 1 << 12)                \
    X(stem##SU, FORMAT, (bits) | 2 << 12) X(stem, FORMAT, (bits) | 3 << 12)
#define MATRIX_INSTRUCTIONS(X)                                                                 \
    MATRIX_SIGNS(X, SMT_VMADOT, MATRIX, 0xe200002b)                                            \
    MATRIX_SIGNS(X, SMT_VMADOT1, SLIDING, 0xe600002b)                                          \
    MATRIX_SIGNS(X, SMT_VMADOT2, SLIDING, 0xe600402b)                                          \
    MATRIX_SIGNS(X, SMT_VMADOT3, SLIDING, 0xe600802b)

#define INSTRUCTIONS(X)                                                                        \
    INTEGER_INSTRUCTIONS(X) FLOAT_INSTRUCTIONS(X) VECTOR_MEMORY_INSTRUCTIONS(X)                \
    VECTOR_INTEGER_INSTRUCTIONS(X) VECTOR_FLOAT_INSTRUCTIONS(X) VECTOR_CROSS_LANE_INSTRUCTIONS(X) \
    MATRIX_INSTRUCTIONS(X)
/* clang-format on */

#endif
