// The positions of a block under Form::affine and Form::projective.
#pragma once

#include "blocks.h"

namespace warp::WARP_TARGET {

using Doubles = Vector<double>;
constexpr int kDoubles = Lane<Doubles>::count;

void transform_lines(const Job& job, const Block& block, Line<double>* lines);

// Goes straight to places, in one loop. It returns false for another form, or if a position is unknown or very far
// away.
bool locate_by_matrix(const Job& job, const Block& block, Located<float>& located);
bool locate_by_matrix(const Job& job, const Block& block, Located<double>& located);

}  // namespace warp::WARP_TARGET
