#pragma once

#include <cstddef>
#include <type_traits>

// Reflection on plain structs, so that a field that is added cannot be left out of their encoding.
namespace stepscope {

struct AnyField {
  template <typename T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

template <typename T, typename... Fields>
constexpr size_t FieldCount() {
  if constexpr (requires { T{Fields()..., AnyField()}; }) {
    return FieldCount<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

// Calls visit with all of a struct's fields.
template <typename T, typename Visit>
void VisitFields(T& value, Visit visit) {
  constexpr size_t kCount = FieldCount<std::remove_const_t<T>>();
  static_assert(kCount >= 1 && kCount <= 24, "give this type a Tie()");
#define STEPSCOPE_VISIT(...)                                \
  if constexpr (kCount == (sizeof(#__VA_ARGS__) + 1) / 3) { \
    auto& [__VA_ARGS__] = value;                            \
    visit(__VA_ARGS__);                                     \
  }
  // clang-format off
  STEPSCOPE_VISIT(a)
  STEPSCOPE_VISIT(a, b)
  STEPSCOPE_VISIT(a, b, c)
  STEPSCOPE_VISIT(a, b, c, d)
  STEPSCOPE_VISIT(a, b, c, d, e)
  STEPSCOPE_VISIT(a, b, c, d, e, f)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w)
  STEPSCOPE_VISIT(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x)
  // clang-format on
#undef STEPSCOPE_VISIT
}

}  // namespace stepscope
