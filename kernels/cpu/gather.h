// Reading a different address in each lane.
//
// Neighbouring taps and channels lie side by side in memory, so each lane takes its whole run in one plain load of up
// to 16 bytes, and shuffles turn those into one vector for each element. That beats gather instructions.
#pragma once

#include "lanes.h"
#include "../core/elements.h"

namespace warp::WARP_TARGET {

using Floats = Vector<float>;
using Words = Vector<unsigned>;
using Quad = Vector<float, 4>;
constexpr int kLanes = Lane<Floats>::count;

// A run of several elements is read in whole words, which may reach this many bytes past its end.
constexpr int kOverread = 8;

// The types of pixel that have loops of their own.
template <class T>
constexpr bool is_common_pixel =
    same_type<T, float> || same_type<T, unsigned char> || same_type<T, unsigned short> || same_type<T, short>;

// Those whose runs are unpacked from words.
template <class T>
constexpr bool is_read_in_words = same_type<T, float> || sizeof(T) <= 2;

template <class Half, int... I>
WARP_INLINE auto join(Half low, Half high, std::integer_sequence<int, I...>) {
#if defined(__AVX2__)  // GCC 12 would clear each half's upper lanes first
  if constexpr (same_type<Half, Quad>) return _mm256_insertf128_ps(_mm256_castps128_ps256(low), high, 1);
#endif
#if defined(__AVX512F__)
  if constexpr (same_type<Half, Vector<float, 8>>) return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
#endif
  return __builtin_shufflevector(low, high, I...);
}

// A vector whose 16-byte parts are `quad(0)`, `quad(4)`, ...: the argument is the part's first lane.
template <int Count = kLanes, class MakeQuad>
WARP_INLINE Vector<float, Count> from_quads(MakeQuad quad, int first = 0) {
  if constexpr (Count == 4) return quad(first);
  else
    return join(from_quads<Count / 2>(quad, first), from_quads<Count / 2>(quad, first + Count / 2),
                std::make_integer_sequence<int, Count>{});
}

// `Count` lanes from the `first` on.
template <int Count>
WARP_INLINE Vector<float, Count> part_of(Floats v, int first) {
  return [&]<int... L>(std::integer_sequence<int, L...>)
             WARP_LAMBDA { return Vector<float, Count>{v[first + L]...}; }(std::make_integer_sequence<int, Count>{});
}

// The same shuffle in each 16-byte part. Indices 0 to 3 pick from a, and 4 to 7 from b.
template <int P0, int P1, int P2, int P3>
WARP_INLINE Floats shuffle(Floats a, Floats b) {
  return shuffle(a, b, [](int i) {
    constexpr int pick[] = {P0, P1, P2, P3};
    return i / 4 * 4 + pick[i % 4] % 4 + pick[i % 4] / 4 * kLanes;
  });
}

// Transposes four vectors within each of their 16-byte parts.
WARP_INLINE void transpose_quads(Floats (&v)[4]) {
  const Floats ab0 = shuffle<0, 1, 4, 5>(v[0], v[1]), cd0 = shuffle<0, 1, 4, 5>(v[2], v[3]);
  const Floats ab1 = shuffle<2, 3, 6, 7>(v[0], v[1]), cd1 = shuffle<2, 3, 6, 7>(v[2], v[3]);
  v[0] = shuffle<0, 2, 4, 6>(ab0, cd0);
  v[1] = shuffle<1, 3, 5, 7>(ab0, cd0);
  v[2] = shuffle<0, 2, 4, 6>(ab1, cd1);
  v[3] = shuffle<1, 3, 5, 7>(ab1, cd1);
}

// Stores the first 16-byte part of each vector, then the second of each, and so on, one every `step`.
template <class T, class V, int Count>
WARP_INLINE void store_quads(T* to, i64 step, const V (&v)[Count]) {
  WARP_UNROLL
  for (int n = 0; n < Count * kLanes / 4; ++n) store(to + n * step, part_of<4>(Floats(v[n % Count]), n / Count * 4));
}

// A vector whose parts of 4 or 8 bytes are read from `at(0)`, `at(1)`, ...
template <class Part, class At>
WARP_INLINE Floats from_parts(At at) {
  constexpr int words = sizeof(Part) / 4;
#if defined(__AVX2__) && WARP_VECTOR_BYTES == 32  // broadcasts and blends leave the shuffle unit free
  const auto all = [&](int part) WARP_LAMBDA {
    if constexpr (words == 1) return _mm256_set1_ps(load<float>(at(part)));
    else return Floats(_mm256_set1_pd(load<double>(at(part))));
  };
  const auto pair = [&](int p)
                        WARP_LAMBDA { return words == 2 ? all(p) : _mm256_blend_ps(all(2 * p), all(2 * p + 1), 0xaa); };
  return _mm256_blend_ps(_mm256_blend_ps(pair(0), pair(1), 0xcc), _mm256_blend_ps(pair(2), pair(3), 0xcc), 0xf0);
#else
  return from_quads([&](int lane) WARP_LAMBDA {
    const auto one = [&](int next) WARP_LAMBDA { return load<Part>(at(lane / words + next)); };
    if constexpr (words == 1) return Quad(Vector<Part, 4>{one(0), one(1), one(2), one(3)});
    else return Quad(Vector<Part, 2>{one(0), one(1)});
  });
#endif
}

// `Count` consecutive 32-bit words from `at(lane)`.
template <int Count, class At>
WARP_INLINE void gather_words(At at, Floats* word, int skip = 0) {
  if constexpr (Count == 1) {
    word[0] = from_parts<int>([&](int lane) WARP_LAMBDA { return at(lane) + skip; });
  } else if constexpr (Count == 2) {
    const auto pairs = [&](int first) WARP_LAMBDA {
      return from_parts<i64>([&](int pair) WARP_LAMBDA { return at(pair / 2 * 4 + pair % 2 + first) + skip; });
    };
    const Floats a = pairs(0), b = pairs(2);
    word[0] = shuffle<0, 2, 4, 6>(a, b);
    word[1] = shuffle<1, 3, 5, 7>(a, b);
  } else {
    const auto quads = [&](int lane) WARP_LAMBDA {
      return from_quads([&](int l) WARP_LAMBDA { return load<Quad>(at(l + lane) + skip); });
    };
    Floats four[4] = {quads(0), quads(1), quads(2), quads(3)};
    transpose_quads(four);
    WARP_UNROLL
    for (int n = 0; n < (Count < 4 ? Count : 4); ++n) word[n] = four[n];
    if constexpr (Count > 4) gather_words<Count - 4>(at, word + 4, skip + 16);
  }
}

// The components of consecutive pixels of two or three floats.
template <int Count>
WARP_INLINE void unzip(const float* pixels, Floats (&component)[Count]) {
  const auto part = [&](int skip) WARP_LAMBDA {
    return from_quads([&](int lane) WARP_LAMBDA { return load<Quad>(pixels + lane * Count + skip); });
  };
  const Floats a = part(0), b = part(4);
  if constexpr (Count == 2) {
    component[0] = shuffle<0, 2, 4, 6>(a, b);
    component[1] = shuffle<1, 3, 5, 7>(a, b);
  } else {
    const Floats c = part(8), yz01 = shuffle<1, 2, 4, 5>(a, b), xy23 = shuffle<2, 3, 5, 6>(b, c);
    component[0] = shuffle<0, 3, 4, 6>(a, xy23);
    component[1] = shuffle<0, 2, 5, 7>(yz01, xy23);
    component[2] = shuffle<1, 3, 4, 7>(yz01, c);
  }
}

#if defined(__AVX2__)
// Each byte of `picks` names a byte of the same 16-byte part, or gives 0 if its top bit is set.
WARP_INLINE Int<Floats> pick_bytes(Words words, Words picks) {
#if defined(__AVX512F__)
  return Int<Floats>(_mm512_shuffle_epi8(__m512i(words), __m512i(picks)));
#else
  return Int<Floats>(_mm256_shuffle_epi8(__m256i(words), __m256i(picks)));
#endif
}
#endif

// Element `which` of the ones that are packed in a word.
template <class T>
WARP_INLINE Floats unpack(Floats word, int which) {
  constexpr int bits = 8 * sizeof(T);
  if constexpr (same_type<T, float>) return word;
  else if constexpr (same_type<T, Half> || same_type<T, BFloat>)
    return from_bits<Floats>(Int<Floats>(Words(word) >> (bits * which) & 0xffff), Tag<T>{});
  else if constexpr (same_type<T, Boolean>) return at_most(unpack<unsigned char>(word, which), splat<Floats>(1));
  else if constexpr (is_signed<T>)
    return convert<Floats>(Int<Floats>(Words(word) << (32 - bits * (which + 1))) >> (32 - bits));
#if defined(__AVX2__)  // one shuffle, for a shift and a mask
  else if constexpr (bits == 8)
    return convert<Floats>(pick_bytes(Words(word), lane_numbers<Words>() % 4 * 4 + (0x80808000u + which)));
#endif
  else return convert<Floats>(Int<Floats>((Words(word) >> (bits * which)) & ((1u << bits) - 1)));
}

// `Count` consecutive elements from `base + offsets[lane]`. A single element is read with no overread.
template <int Count, class T, class Offset, class V>
WARP_INLINE void gather(const T* base, const Offset* offsets, V* element) {
  if constexpr (same_type<V, Floats> && (Count > 1 || same_type<T, float>)) {
    constexpr int per_word = 4 / sizeof(T), words = (Count + per_word - 1) / per_word;
    Floats word[words];
    gather_words<words>([&](int lane) WARP_LAMBDA { return reinterpret_cast<const char*>(base + offsets[lane]); },
                        word);
    WARP_UNROLL
    for (int i = 0; i < Count; ++i) element[i] = unpack<T>(word[i / per_word], i % per_word);
  } else if constexpr (same_type<T, double> && same_type<V, Vector<double>> && Count > 1) {
    const auto pairs = [&](int first) WARP_LAMBDA {
      return from_quads([&](int lane) WARP_LAMBDA { return load<Quad>(base + offsets[lane / 2 + first]); });
    };
    const Floats a = pairs(0), b = pairs(1);
    element[0] = V(shuffle<0, 1, 4, 5>(a, b));
    element[1] = V(shuffle<2, 3, 6, 7>(a, b));
    if constexpr (Count > 2) gather<Count - 2>(base + 2, offsets, element + 2);
  } else {
    using Number = decltype(+number(T{}));
    WARP_UNROLL
    for (int i = 0; i < Count; ++i) {
      element[i] = [&]<int... L>(std::integer_sequence<int, L...>) WARP_LAMBDA {
        return convert<V>(Vector<Number, Lane<V>::count>{number(base[offsets[L] + i])...});
      }(std::make_integer_sequence<int, Lane<V>::count>{});
    }
  }
}

}  // namespace warp::WARP_TARGET
