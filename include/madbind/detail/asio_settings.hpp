// Some of Asio's macros change the insides of what passes between a program and the library. MADBIND_ASIO_SETTINGS
// puts those that are set into a function's symbol, so a program whose settings differ from the library's fails to
// link.
#pragma once

#include <boost/asio/detail/config.hpp>

#include <madbind/detail/config.hpp>

#if !defined(BOOST_ASIO_HAS_THREADS) || !defined(BOOST_ASIO_HAS_THREAD_KEYWORD_EXTENSION)
#define MADBIND_ASIO_THREADS "_without_threads"
#else
#define MADBIND_ASIO_THREADS ""
#endif
#if !defined(BOOST_ASIO_HAS_EPOLL) || !defined(BOOST_ASIO_HAS_EVENTFD) || !defined(BOOST_ASIO_HAS_TIMERFD)
#define MADBIND_ASIO_REACTOR "_with_another_reactor"
#else
#define MADBIND_ASIO_REACTOR ""
#endif
#if defined(BOOST_ASIO_HAS_IO_URING_AS_DEFAULT)
#define MADBIND_ASIO_URING "_with_io_uring"
#else
#define MADBIND_ASIO_URING ""
#endif
#if defined(BOOST_ASIO_ENABLE_HANDLER_TRACKING) || defined(BOOST_ASIO_CUSTOM_HANDLER_TRACKING)
#define MADBIND_ASIO_TRACKING "_with_handler_tracking"
#else
#define MADBIND_ASIO_TRACKING ""
#endif
#if defined(BOOST_ASIO_NO_TYPEID) || defined(BOOST_NO_TYPEID) || defined(BOOST_ASIO_DISABLE_VISIBILITY)
#define MADBIND_ASIO_TYPEID "_without_typeid_or_visibility"
#else
#define MADBIND_ASIO_TYPEID ""
#endif
#if defined(BOOST_NO_EXCEPTIONS)
#define MADBIND_ASIO_EXCEPTIONS "_without_exceptions"
#else
#define MADBIND_ASIO_EXCEPTIONS ""
#endif
#if defined(BOOST_ASIO_DISABLE_SMALL_BLOCK_RECYCLING) || \
    (defined(BOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE) && BOOST_ASIO_RECYCLING_ALLOCATOR_CACHE_SIZE != 2)
#define MADBIND_ASIO_ALLOCATOR "_with_another_allocator"
#else
#define MADBIND_ASIO_ALLOCATOR ""
#endif

#define MADBIND_ASIO_SETTINGS                                                                                      \
  __attribute__((abi_tag("asio" MADBIND_ASIO_THREADS MADBIND_ASIO_REACTOR MADBIND_ASIO_URING MADBIND_ASIO_TRACKING \
                             MADBIND_ASIO_TYPEID MADBIND_ASIO_EXCEPTIONS MADBIND_ASIO_ALLOCATOR)))
