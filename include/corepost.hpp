// corepost for C++17: owners, lambdas and std::chrono over the C interface, and nothing else.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// corepost.h says which threads may make each call, and what errors it answers. In addition:
//
// Errors.     A call that can fail returns a Status or a Result. Status::check() and
//             Result::value() throw an Error; with -fno-exceptions they abort, so test first.
// Callbacks.  One takes (State &, Context &), (State &) or nothing, and returns a Status or
//             nothing. If it throws, it fails with the exception's text. Its destructor must not.
// Operators.  An operator's callbacks take an Output where a mailbox's take a Context.
// Owners.     They are move-only. One that is empty or moved from answers INVALID_ARGUMENT.
//             native() lends the C handle.

#ifndef COREPOST_HPP
#define COREPOST_HPP

#include "corepost/chain.hpp"
#include "corepost/feed.hpp"
#include "corepost/flow.hpp"
#include "corepost/job.hpp"
#include "corepost/mailbox.hpp"
#include "corepost/own_metrics.hpp"
#include "corepost/partitions.hpp"
#include "corepost/task.hpp"

#endif
