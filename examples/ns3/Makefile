PYTHON ?= python3
CXXFLAGS ?= -O1 -Wall
PACKAGES = g++ libns3-dev libzmq3-dev libmsgpack-dev
HEADERS = ns3/lte-helper.h zmq.h msgpack.hpp
MODULES = lte internet point-to-point mobility spectrum network core
PROGRAM = ../../build/ns3/cell

.PHONY: check build

# From the project's root, where a relative PYTHON starts.
check: build
	cd ../.. && $(PYTHON) examples/ns3/run.py examples/ns3/short.toml --check

build: $(PROGRAM)

$(PROGRAM): cell.cc $(wildcard *.h)
	@$(CXX) -std=c++17 $(CPPFLAGS) $(HEADERS:%=-include %) -E -x c++ /dev/null >/dev/null 2>&1 || { \
		echo "This needs a C++ compiler, ns-3, libzmq and msgpack. On Debian:" >&2; \
		echo "    sudo apt-get install $(PACKAGES)" >&2; exit 1; }
	mkdir -p $(@D)
	$(CXX) -std=c++17 $(CPPFLAGS) $(CXXFLAGS) $< -o $@ $(LDFLAGS) $(MODULES:%=-lns3-%) -lzmq
