# Weights as 128-bit whole numbers of 2**-64, as in fixed_point.py.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

cdef extern from *:
    """
    typedef unsigned __int128 u128 __attribute__((aligned(8)));
    /* Built once for each width of vector, and chosen on import. All give the same bits. */
    #if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12
    #pragma GCC diagnostic ignored "-Wattributes"
    #define vectorized __attribute__((target_clones("arch=x86-64-v4", "avx2", "default"))) int
    /* For results that are read back at once, one at a time, which the widest stores hold up. */
    #define vectorized_narrowly __attribute__((target_clones("avx2", "default"))) int
    #else
    #define vectorized int
    #define vectorized_narrowly int
    #endif
    """
    ctypedef int vectorized
    ctypedef int vectorized_narrowly
    ctypedef unsigned long long u128

ctypedef struct Squares:  # A sum of squared weights, in 256 bits.
    u128 fraction, whole


cdef inline uint64_t to_bits(double value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline u128 join_limbs(uint64_t low, uint64_t high) noexcept nogil:
    return <u128>high << 64 | low


cdef inline u128 to_units(double weight) noexcept nogil:
    """For weights in [0, 2**63). Shifting the float's own bits is exact."""
    cdef uint64_t bits = to_bits(weight)
    cdef uint64_t digits = bits & 0xFFFFFFFFFFFFFULL | 1ULL << 52
    cdef int shift = <int>(bits >> 52 & 0x7FF) - 1011
    if <unsigned>shift < 64:  # Nearly all weights, and a product is quicker than a shift of 128 bits.
        return <u128>digits * (1ULL << shift)
    return <u128>digits << shift if shift > 0 else digits >> -shift if shift > -64 else 0


cdef inline void add_squares(Squares* total, u128 fraction, u128 whole) noexcept nogil:
    total.fraction += fraction
    total.whole += whole + (total.fraction < fraction)


cdef inline void add_square(Squares* total, double weight, uint64_t times) noexcept nogil:
    """For 0, and weights in [2**-48, 2**63). The last 29 of a square's 53 bits are zeros."""
    cdef uint64_t bits = to_bits(<float>(weight * weight))
    cdef u128 digits = <u128>((bits & 0xFFFFFFFFFFFFFULL | 1ULL << 52) >> 29) * times
    cdef int shift = <int>(bits >> 52) - 1075 + 29
    if shift >= 0:
        total.whole += digits << shift
    elif shift > -128:
        add_squares(total, digits << 128 + shift, digits >> -shift)


cdef inline double to_double(u128 units) noexcept nogil:
    """Rounded to the nearest, as Python rounds an int."""
    if <uint64_t>units == 0 and units >> 127 == 0:
        return <double><int64_t>(units >> 64) * 18446744073709551616.0
    return <double>units


cdef inline object to_int(u128 units):
    if units >> 64 == 0:
        return <uint64_t>units
    high = <object><uint64_t>(units >> 64) << 64
    return high | <object><uint64_t>units if <uint64_t>units else high


cdef inline u128 from_int(object units) except? 0:
    """A negative number wraps around, so that adding it subtracts."""
    return join_limbs(units & 0xFFFFFFFFFFFFFFFF, units >> 64 & 0xFFFFFFFFFFFFFFFF)
