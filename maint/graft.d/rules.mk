# Builds ch3rma inside a host's tree. The host's top Makefile includes this after its own variables.
# Only the shared library gets the engine, through a file of arguments that libtool does not open.

ch3rma_dir = $(top_srcdir)/ch3rma
ch3rma_out = ch3rma/built
include $(ch3rma_dir)/contents.mk

ch3rma_objects = $(ch3rma_sources:%.c=$(ch3rma_out)/%.o)
ch3rma_adapter = $(filter $(ch3rma_out)/src/ch3/host/% $(ch3rma_out)/src/mpi/%,$(ch3rma_objects))
ch3rma_tool = $(filter $(ch3rma_out)/tools/ch3rma-info%,$(ch3rma_objects))
ch3rma_fabric = $(filter $(ch3rma_out)/tools/fabric/%,$(ch3rma_objects))
ch3rma_engine = $(filter-out $(ch3rma_adapter) $(ch3rma_tool) $(ch3rma_fabric),$(ch3rma_objects))
ch3rma_libs = -libverbs -lnuma -lm -lpthread
ch3rma_library = lib_lib$(MPILIBNAME)_la

# Structure layouts depend on the host's options, so the adapter is compiled as the host's files are.
$(ch3rma_adapter): ch3rma_flags = $(DEFS) $(DEFAULT_INCLUDES) $($(ch3rma_library)_CPPFLAGS) \
	$(CPPFLAGS) $($(ch3rma_library)_CFLAGS) $(CFLAGS) -std=gnu11
$(ch3rma_engine) $(ch3rma_tool): ch3rma_flags = $(CPPFLAGS) $(CFLAGS) -std=c11 -D_GNU_SOURCE \
	-DCH3RMA_VERSION='"$(ch3rma_version)"' -DCH3RMA_HOST='"$(ch3rma_host)"'
$(ch3rma_fabric): ch3rma_flags = $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) -std=c11 \
	-D_GNU_SOURCE

.PHONY: ch3rma-fits ch3rma-install ch3rma-uninstall ch3rma-clean

ch3rma-fits:
	@$(SHELL) $(ch3rma_dir)/fits . $(CC) $(CFLAGS) $(LDFLAGS) >&2

$(ch3rma_objects): $(ch3rma_out)/%.o: $(ch3rma_dir)/%.c $(ch3rma_dir)/rules.mk config.status \
		| ch3rma-fits
	@$(MKDIR_P) $(@D)
	$(AM_V_CC)$(CC) -iquote $(ch3rma_dir)/src -O2 $(ch3rma_flags) -fPIC -fno-plt -fvisibility=hidden -pthread \
		-MMD -MP -c -o $@ $<

$(ch3rma_tool): $(ch3rma_dir)/contents.mk
-include $(ch3rma_objects:.o=.d)

$(ch3rma_out)/engine.a: $(ch3rma_engine) $(ch3rma_dir)/contents.mk
	$(AM_V_GEN)rm -f $@ && $(AR) qcs $@ $(ch3rma_engine)

# libtool keeps each object that is fit for a shared library in a folder .libs.
ch3rma_bindings = $(filter src/binding/c/% src/mpi/rma/% src/mpi/pt2pt/% src/mpi/datatype/%, \
	$($(ch3rma_library)_OBJECTS))
$(ch3rma_out)/arguments: $(ch3rma_adapter) $(ch3rma_out)/engine.a $(ch3rma_bindings) \
		$(ch3rma_dir)/link-arguments
	$(AM_V_GEN)NM='$(NM)' $(SHELL) $(ch3rma_dir)/link-arguments $(ch3rma_out)/host $(ch3rma_adapter) -- \
		$(foreach each,$(ch3rma_bindings),$(dir $(each)).libs/$(notdir $(each:.lo=.o))) >$@.new
	@echo $(ch3rma_adapter) $(ch3rma_out)/engine.a $(ch3rma_libs) >>$@.new && mv $@.new $@

lib/lib$(MPILIBNAME).la: $(ch3rma_out)/arguments
$(ch3rma_library)_LDFLAGS += -Wl,@$(CURDIR)/$(ch3rma_out)/arguments

$(ch3rma_out)/ch3rma-info: $(ch3rma_tool) $(ch3rma_out)/engine.a
	$(AM_V_GEN)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(ch3rma_libs)

$(ch3rma_out)/ch3rma-fabric: $(ch3rma_fabric) lib/lib$(MPILIBNAME).la
	$(AM_V_CCLD)$(LINK) $^ $(LIBS)

ch3rma-install: $(ch3rma_out)/ch3rma-info $(ch3rma_out)/ch3rma-fabric
	$(MKDIR_P) "$(DESTDIR)$(bindir)" "$(DESTDIR)$(mandir)/man1"
	$(INSTALL_PROGRAM) $< "$(DESTDIR)$(bindir)"
	$(LIBTOOL) --mode=install $(INSTALL_PROGRAM) $(ch3rma_out)/ch3rma-fabric "$(DESTDIR)$(bindir)"
	$(INSTALL_DATA) $(ch3rma_dir)/tools/ch3rma-info.1 "$(DESTDIR)$(mandir)/man1"

ch3rma-uninstall:
	rm -f "$(DESTDIR)$(bindir)/ch3rma-info" "$(DESTDIR)$(bindir)/ch3rma-fabric" \
		"$(DESTDIR)$(mandir)/man1/ch3rma-info.1"

ch3rma-clean:
	rm -rf $(ch3rma_out)

all install: ch3rma-fits
all-am: $(ch3rma_out)/ch3rma-info $(ch3rma_out)/ch3rma-fabric
install-exec-am: ch3rma-install
uninstall-am: ch3rma-uninstall
clean-am: ch3rma-clean
