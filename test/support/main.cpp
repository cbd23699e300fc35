#define BOOST_TEST_MODULE madbind
#include <boost/test/unit_test.hpp>
