// NVIDIA's asynchronous instructions, on PoCL. Each does the worst that its specification allows, so
// that a missing wait, fence or barrier gives NaN. None holds a barrier of its own.
//
//   Instruction   Written from                                   Checked against
//   cp.async      PTX ISA, "cp.async"                            TVM's generated kernels
//   wgmma         CUTLASS's mma_traits_sm90_gmma.hpp, which has met hardware. It is the only source.
//   Its fp8 sums  MMA-Sim (arXiv 2511.10909)                     DeepSeek-V3's report, 3.3.2

#ifdef AMPERE_OR_LATER

// A thread's copies and products, in the order that they began. Each count is of all so far.
typedef struct {
    ulong staged, copies[40][2];
    uint staged_bytes, staged_address;
    uint started, landed, commits, ends_of_groups[8];
    bool has_unpublished_writes, is_fenced, has_lent_sums, has_uncommitted_products, is_faulty;
} Thread;

static global Thread *own_thread(void) { return (global Thread *)(own_megabyte() + (128 << 10)) + get_local_id(0); }

// The destination holds NaN from the start of a copy until the wait that covers its group.
__attribute__((noinline)) static void start_copy(global Thread *own, ulong to, ulong from) {
    *(local uint4 *)to = ~0u;
    if ((to | from) % 16 == 0) own->copies[own->started % 40][0] = to, own->copies[own->started++ % 40][1] = from;
}

static void commit_copies(global Thread *own) { own->ends_of_groups[own->commits++ % 8] = own->started; }

__attribute__((noinline)) static void await_copies(global Thread *own, uint pending) {
    if (own->commits <= pending) return;
    for (; own->landed < own->ends_of_groups[(own->commits - pending - 1) % 8]; own->landed++) {
        global ulong *copy = own->copies[own->landed % 40];
        *(local uint4 *)copy[0] = *(global uint4 *)copy[1];
        own->has_unpublished_writes = true;
    }
}

#define ptx_cp_async_cg_shared_global(to, from, bytes) \
    _Static_assert(bytes == 16, "this form copies only 16 bytes"); \
    start_copy(own_thread(), *to, from)
#define ptx_cp_async_commit_group() commit_copies(own_thread())
#define ptx_cp_async_wait_group(pending) await_copies(own_thread(), pending)
#define ptx_cp_async_wait_all() commit_copies(own_thread()), await_copies(own_thread(), 0)

enum { WGMMA_f16, WGMMA_bf16, WGMMA_tf32, WGMMA_e4m3, WGMMA_s8 };

// The first thread of a warpgroup does its work, and PoCL runs that thread before the others.
typedef struct { ulong descriptors[2]; uint columns, type, is_transposed[2], checksum, group; } Product;
typedef struct {
    float16 result[64][16];
    float lent[128][128];
    Product products[32];
    uint started, ended, commits;
} Warpgroup;

static global Warpgroup *own_warpgroup(void) {
    return (global Warpgroup *)(own_megabyte() + (512 << 10)) + get_local_id(0) / 128 % 3;
}
#define LEADS (get_local_id(0) % 128 == 0)

// The leading thread's large arrays are not private. PoCL may inline any function, and then gives each thread
// a copy for each call, which overflows its stack.
static global void *own_scratch(void) { return (global void *)(own_megabyte() + (960 << 10)); }

// The card places the array at a multiple of its alignment, and promises no more.
__attribute__((noinline)) static void begin_staging(global Thread *own, ulong staged, uint bytes, uint alignment) {
    own->staged = staged, own->staged_bytes = bytes, own->staged_address = 1024 + alignment % 1024;
    own->started = own->landed = own->commits = 0;
    own->is_fenced = own->has_lent_sums = own->has_uncommitted_products = own->is_faulty = false;
    own->has_unpublished_writes = true;
}

#ifdef STOPS_AT_48_KIB
#define MOST_STAGED_BYTES (0xc000 - 4)
#else
#define MOST_STAGED_BYTES (227 << 10)
#endif
// PoCL's compiler crashes if the array's address becomes a constant within another function.
#define BEGIN_STAGING(staged, alignment) \
    _Static_assert(sizeof(staged) <= MOST_STAGED_BYTES, "uses too much shared data"); \
    local void *volatile staged_at = &staged; \
    begin_staging(own_thread(), (ulong)staged_at, sizeof(staged), alignment)

#ifdef SM_90A
// The 16 bytes that hold a line's value at K: eight pairs of bytes along K, or if transposed, eight lines.
static uint4 chunk_at(global Thread *own, ulong descriptor, bool is_transposed, uint line, uint k) {
    const uint leading = (descriptor >> 16 & 0x3fff) * 16, stride = (descriptor >> 32 & 0x3fff) * 16;
    const uint swizzle = descriptor >> 62, row = swizzle == 1 ? 128 : 64;
    uint address = own->staged_address + ((descriptor & 0x3fff) * 16 - own->staged) % (1 << 18);
    if (is_transposed) address += 2 * line / row * leading + k / 8 * stride + k % 8 * row + 2 * line % row;
    else address += line / 8 * stride + line % 8 * row + 2 * k;
    const uint offset = (address ^ (address >> 7) % (row / 16) << 4) - own->staged_address;
    const bool is_valid = (swizzle == 1 || swizzle == 2) && (descriptor >> 46 & 0xffff) == 0;
    return is_valid && offset < own->staged_bytes ? *(local uint4 *)(own->staged + offset) : (uint4)(~0u);
}

static uint depth_of(uint type) { return type == WGMMA_tf32 ? 8 : type < WGMMA_tf32 ? 16 : 32; }

static float element_of(uint4 chunk, uint type, uint at) {
    switch (type) {
        case WGMMA_f16: return vload_half(at, (const half *)&chunk);
        case WGMMA_bf16: return as_float((uint)as_ushort8(chunk)[at] << 16);
        case WGMMA_tf32: return as_float(chunk[at] >> 13 << 13);
        case WGMMA_e4m3: return widened_fp8(as_uchar16(chunk)[at]);
        default: return as_char16(chunk)[at];
    }
}

// In fp8, the sum so far and each term are cut to 13 bits after the point of the largest, and so is the result.
static float16 with_cut_terms(float16 sum, global float (*values)[32][256], uint row, uint col) {
    float16 largest = fmax(fabs(sum), 0x1p-100f);
    for (uint k = 0; k < 32; k++) largest = fmax(largest, fabs(values[0][k][row] * vload16(col, values[1][k])));
    const float16 step = as_float16(as_uint16(largest) & 0x7f800000) * 0x1p-13f, per_step = 1 / step;
    float16 steps = trunc(sum * per_step);
    for (uint k = 0; k < 32; k++) steps += trunc(values[0][k][row] * vload16(col, values[1][k]) * per_step);
    return as_float16(as_uint16(steps * step) & ~0x3ffu);
}

// Returns a checksum of both operands, and gives their values by K and by line if they are wanted.
__attribute__((noinline)) static uint read_operands(global Thread *own, global Product *product, global float (*values)[32][256]) {
    uint checksum = 0;
    for (uint side = 0; side < 2; side++) {
        const uint turned = product->is_transposed[side], swap = side ? SWAP_IF('b') : SWAP_IF('a');
        for (uint line = 0; line < (side ? product->columns : 64); line += turned ? 8 : 1) {
            for (uint k = 0; k < 16; k += turned ? 1 : 8) {
                const uint4 chunk = chunk_at(own, product->descriptors[side], turned, line, k);
                checksum = checksum * 31 + chunk.x + 3 * chunk.y + 5 * chunk.z + 7 * chunk.w;
                if (!values) continue;
                const uint count = depth_of(product->type) / 2;
                for (uint n = 0; n < count; n++) values[side][k * count / 8 + n * !turned][line + n * turned ^ swap] = element_of(chunk, product->type, n);
            }
        }
    }
    return checksum;
}

// The registers hold NaN from the first product until they are collected.
__attribute__((noinline)) static void start_product(global Thread *own, global Warpgroup *group, uint thread, float *sums, Product product) {
    if (thread == 0) {
        if (!own->has_lent_sums) {
            group->started = group->ended = group->commits = 0;
            for (uint row = 0; row < 64; row++) for (uint col = 0; col < 16; col++) group->result[row][col] = 0;
        }
        global Product *started = group->products + group->started++ % 32;
        global float (*values)[32][256] = own_scratch();
        *started = product, started->group = group->commits;
        started->checksum = read_operands(own, started, values);
        for (uint row = 0; row < 64; row++) {
            for (uint col = 0; col < product.columns / 16; col++) {
                // One instruction's sum of int8s is exact in f32.
                const float16 before = group->result[row][col];
                float16 sum = product.type == WGMMA_s8 ? 0 : before;
                if (product.type == WGMMA_e4m3) sum = with_cut_terms(sum, values, row, col);
                else for (uint k = 0; k < depth_of(product.type); k++) sum += values[0][k][row] * vload16(col, values[1][k]);
                group->result[row][col] = product.type == WGMMA_s8 ? as_float16(as_int16(before) + convert_int16(sum)) : sum;
            }
        }
    }
    uint touched = 0;
    for (uint at = 0; at < product.columns / 2; at++) {
        if (own->has_lent_sums) touched |= ~as_uint(sums[at]);
        else group->lent[thread][at] = sums[at];
        sums[at] = as_float(~0u);
    }
    own->is_faulty |= touched || !own->is_fenced || own->has_unpublished_writes;
    own->has_lent_sums = own->has_uncommitted_products = true;
}

// A product may read its operands until the wait that covers it, so they must not change before then.
__attribute__((noinline)) static void await_products(global Thread *own, global Warpgroup *group, uint pending) {
    for (; group->ended < group->started; group->ended++) {
        global Product *product = group->products + group->ended % 32;
        if (product->group + pending >= group->commits) break;
        const bool was_overwritten = group->started - group->ended > 32 || read_operands(own, product, 0) != product->checksum;
        if (was_overwritten) group->result[0][0] = NAN;
    }
}

// Each warp has 16 rows, and holds each eight columns of them as `mma.sync` does. The first thread
// puts the result in that order, perhaps before the others have lent their registers.
__attribute__((noinline)) static void collect(global Thread *own, global Warpgroup *group, uint thread, float *sums, uint count) {
    global float *result = (global float *)group->result;
    if (thread == 0) {
        global float (*by_thread)[128] = own_scratch();
        for (uint row = 0; row < 64; row++) {
            for (uint col = 0; col < 2 * count; col++) {
                const uint2 place = MMA_D(row % 16, col % 8);
                by_thread[row / 16 * 32 + place.x ^ SWAP_IF('d')][col / 8 * 4 + place.y] = result[256 * row + col];
            }
        }
        for (uint at = 0; at < 128 * count; at++) result[at] = by_thread[at / count][at % count];
    }
    const bool is_right = !own->is_faulty && !own->has_uncommitted_products;
    for (uint at = 0; at < count * own->has_lent_sums; at++) {
        const float lent = group->lent[thread][at], added = result[thread * count + at];
        sums[at] = !is_right ? NAN : group->products[0].type == WGMMA_s8 ? as_float(as_int(lent) + as_int(added)) : lent + added;
    }
    own->has_lent_sums = own->is_fenced = false;
}

#define ptx_fence_proxy_async_shared_cta() own_thread()->has_unpublished_writes = false
#define ptx_wgmma_fence_sync_aligned() own_thread()->is_fenced = true
#define ptx_wgmma_mma_async_sync_aligned(sums, columns, type, a, b, adds, a_sign, b_sign, a_turned, b_turned) \
    _Static_assert(adds == 1 && a_sign == 1 && b_sign == 1, "only D + A·B is emulated"); \
    start_product(own_thread(), own_warpgroup(), get_local_id(0) % 128, sums, (Product){{a, b}, columns, type, {a_turned, b_turned}})
#define ptx_wgmma_commit_group_sync_aligned() own_thread()->has_uncommitted_products = false, own_warpgroup()->commits += LEADS
#define ptx_wgmma_wait_group_sync_aligned(pending) await_products(own_thread(), own_warpgroup(), LEADS ? pending : 1u << 30)
#define collect_sums(sums, count) collect(own_thread(), own_warpgroup(), get_local_id(0) % 128, sums, count)
#endif

#else
#define BEGIN_STAGING(staged, alignment)
#endif
