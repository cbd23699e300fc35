// The whole API.
#pragma once

#include <madbind/address.hpp>
#include <madbind/bind_handle.hpp>
#include <madbind/counters.hpp>
#include <madbind/error.hpp>
#include <madbind/limits.hpp>
#include <madbind/message.hpp>
#include <madbind/options.hpp>
#include <madbind/port.hpp>
#include <madbind/sim.hpp>
#include <madbind/sim_report.hpp>
#include <madbind/survey.hpp>
#include <madbind/text.hpp>
#include <madbind/transport.hpp>
#include <madbind/types.hpp>
#include <madbind/vendor.hpp>
#include <madbind/wire/mad.hpp>
#include <madbind/wire/sa.hpp>
#include <madbind/wire/smp.hpp>
