# The C++ readers under AddressSanitizer and UndefinedBehaviorSanitizer.
#
#   make check                    all seeds, with the default compiler
#   make -j2 fuzz SECONDS=600     libFuzzer on each reader; needs clang and its runtime
#   make fuzz-lattices            one reader
#
# A crashing input is saved as build/fuzz/HARNESS-crash-*. Fix the bug, and add the input to
# REGRESSION_SEEDS in seeds.py.

PYTHON ?= python3
CLANG ?= clang++
SECONDS = 600

ROOT := ../..
HARNESSES := arrays lattices alignments posteriors models tables
SOURCES := base/isa.cpp $(subst $(ROOT)/csrc/,,$(wildcard $(ROOT)/csrc/io/*.cpp \
    $(ROOT)/csrc/posterior/*.cpp $(ROOT)/csrc/text/*.cpp)) harnesses.cpp
SEEDS := $(ROOT)/build/seeds
CHECK := $(ROOT)/build/check
FUZZ := $(ROOT)/build/fuzz
FLAGS := -std=c++17 -g1 -O1 -DKP_SANITIZED -fsanitize=address,undefined -fno-sanitize-recover=all \
    -D_GLIBCXX_ASSERTIONS -Wno-psabi -I$(ROOT)/csrc -MMD -MP

# KP_SIMD names a kernel for each instruction set. Here all three are the same portable code.
ISAS := baseline avx2 avx512
objects = $(patsubst %.cpp,$(1)/baseline/%.o,$(SOURCES)) $(foreach isa,avx2 avx512, \
    $(patsubst %.cpp,$(1)/$(isa)/%.o,$(filter %.simd.cpp,$(SOURCES))))

vpath %.cpp $(ROOT)/csrc

.PHONY: check fuzz seeds

check: $(CHECK)/run seeds
	$< $(SEEDS)

fuzz: $(HARNESSES:%=fuzz-%)

fuzz-%: $(FUZZ)/run seeds
	@mkdir -p $(FUZZ)/corpus/$*
	@HARNESS=$* $< $(FUZZ)/corpus/$* $(SEEDS)/$* -max_total_time=$(SECONDS) -max_len=4096 \
	    -timeout=10 -malloc_limit_mb=200 -artifact_prefix=$(FUZZ)/$*- 2>$(FUZZ)/$*.log \
	    || { tail -n 40 $(FUZZ)/$*.log; false; }
	@echo "$*: $$(tail -n 1 $(FUZZ)/$*.log)"

seeds:
	$(PYTHON) seeds.py $(SEEDS)

$(CHECK)/run: $(call objects,$(CHECK)) $(CHECK)/baseline/check.o
	@$(CXX) $(FLAGS) $^ -o $@

$(FUZZ)/run: $(call objects,$(FUZZ)) $(FUZZ)/baseline/fuzz.o
	@$(CLANG) $(FLAGS) -fsanitize=fuzzer $^ -o $@

define compile
$(1)/$(2)/%.o: %.cpp
	@mkdir -p $$(@D)
	@$(3) $(FLAGS) -DKP_ISA=$(2) -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call compile,$(CHECK),$(isa),$(CXX))))
$(foreach isa,$(ISAS),$(eval $(call compile,$(FUZZ),$(isa),$(CLANG) -fsanitize=fuzzer-no-link)))

-include $(shell find $(CHECK) $(FUZZ) -name '*.d' 2>/dev/null)
