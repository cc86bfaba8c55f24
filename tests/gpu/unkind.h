// Rewrites a kernel so that it gets no more than Vulkan and OpenCL promise, where a software driver
// would give it IEEE 754:
//
//   a quotient is a product with a reciprocal, and a root the reciprocal of a reciprocal
//   a sum rounds toward zero, and a multiply-add rounds twice
//   a conversion to float16 truncates
//   subnormals are flushed, those of float16 too
//   a comparison assumes that there is no NaN: a < b is !(a >= b), and nothing is NaN
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

std::vector<uint32_t> unkindSpirv(std::span<const uint32_t> module);
std::string unkindOpenCl(const std::string& program);
