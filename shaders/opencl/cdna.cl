// Subgroups and matrix units on AMD's CDNA. A subgroup is a wavefront: 64 consecutive work-items.
//
// A fragment is four elements to a lane. By AMD's Matrix Instruction Calculator, for
// v_mfma_f32_16x16x16f16, element e of lane l is
//
//     A[l % 16][4 * (l / 16) + e]      B, C and D[4 * (l / 16) + e][l % 16]
//
// So a lane holds one quad of one line, where a line is a row of A or a column of the others.

#define WAVE_WIDTH 64u
#define WAVE_LANE ((uint)get_local_id(0) % WAVE_WIDTH)
#define FRAGMENT_LINE (WAVE_LANE % 16u)
#define FRAGMENT_QUAD (WAVE_LANE / 16u)

#ifndef __has_builtin
#define __has_builtin(name) 0
#endif

#if defined(WAVE_EMULATED)
// A test has put its own wave_shuffle and wave_mfma in front.
#elif __has_builtin(__builtin_amdgcn_mfma_f32_16x16x16f16)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define wave_shuffle(word, lane) ((uint)__builtin_amdgcn_ds_bpermute(4 * (lane), (word)))
#define wave_mfma(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(as_half4(a), as_half4(b), (c), 0, 0, 0)
#else
#error "no MFMA builtin"
#endif
