// What planning does differently for one of several ranks. Every rank plans the same description
// for its own share. These functions refuse blocks that would take a share for the whole, give each
// rank's files their own names, and make the ranks agree where they must.
#pragma once

#include <string>

#include "pipelines/plan/graph.h"

namespace fringe::detail {

/// Refuses a planned block that would treat its rank's share of a stream as the whole.
void check_shares(const Node& node);
void check_shares(const Steer& steer);
/// Refuses a pipeline in which every rank would do the same work.
void check_some_split(const Graph& graph);
/// Puts the rank into the names of a block's resolved outputs.
void name_outputs_by_rank(const Node& node);
/// Links a block to its twins on the other ranks. A Collective, whose input must be connected, then
/// learns of their shares.
void introduce(const Graph& graph, Node& node, int tag);
/// Gives each block the gulp that it has on rank 0. Ranks that step alike cannot deadlock.
void match_gulps(Graph& graph);

}  // namespace fringe::detail
