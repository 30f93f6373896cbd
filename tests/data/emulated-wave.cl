// AMD's wavefront instructions on any OpenCL device, by way of workgroup memory.
//
// This is written from the element-to-register direction of AMD's Matrix Instruction Calculator,
// where shaders/opencl/cdna.cl has the other. For v_mfma_f32_16x16x16f16:
//
//     A[i][k]       lane 16 * (k / 4) + i, register (k / 2) % 2, bits from 16 * (k % 2)
//     B[k][j]       lane 16 * (k / 4) + j, likewise
//     C, D[i][j]    lane 16 * (i / 4) + j, register i % 4

#define WAVE_EMULATED
#define WAVE_FIELD local uint *registers;
#define WAVE_SETUP(threads) local uint registers[4 * threads]; globals.registers = registers;
#define wave_shuffle(word, lane) emulated_shuffle(globals->registers, word, lane)
#define wave_mfma(a, b, c) emulated_mfma(globals->registers, as_uint2(a), as_uint2(b), c)

// Posts this lane's four registers, and returns those of its wavefront.
static local uint *post_registers(local uint *all, uint4 own) {
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore4(own, get_local_id(0), all);
    barrier(CLK_LOCAL_MEM_FENCE);
    return all + get_local_id(0) / 64 * 64 * 4;
}

static uint emulated_shuffle(local uint *all, uint word, uint lane) {
    return post_registers(all, (uint4)(word))[4 * (lane % 64)];
}

static float operand(local uint *wave, uint first_register, uint line, uint k) {
    const ushort bits = wave[4 * (16 * (k / 4) + line) + first_register + k / 2 % 2] >> 16 * (k % 2);
    return vload_half(0, (const half *)&bits);
}

__attribute__((noinline)) static float4 lane_products(local uint *wave, uint lane) {
    float sums[4] = {0, 0, 0, 0};
    for (uint i = 0; i < 16; i++) {
        for (uint j = 0; j < 16; j++) {
            for (uint k = 0; k < 16 && 16 * (i / 4) + j == lane; k++) {
                sums[i % 4] += operand(wave, 0, i, k) * operand(wave, 2, j, k);
            }
        }
    }
    return vload4(0, sums);
}

static float4 emulated_mfma(local uint *all, uint2 a, uint2 b, float4 c) {
    return c + lane_products(post_registers(all, (uint4)(a, b)), get_local_id(0) % 64);
}
