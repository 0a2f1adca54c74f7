## maint/build drives this file. Lists of sources come from sources.am, which maint/bootstrap
## writes; a folder with rules of its own keeps them in a local.am.

DEFS =
DEFAULT_INCLUDES =
ARFLAGS = cr
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir)/test
AM_CFLAGS = -std=c11 -fPIC -fno-plt -fvisibility=hidden -pthread -Wall -Wextra $(EXTRA_CFLAGS)
engine_libs = -libverbs -lnuma -lm

noinst_LIBRARIES = libch3rma.a
libch3rma_a_SOURCES = $(engine_sources)
EXTRA_libch3rma_a_DEPENDENCIES = $(srcdir)/sources.am

bin_PROGRAMS = ch3rma-info
ch3rma_info_SOURCES = $(info_sources)
ch3rma_info_CPPFLAGS = $(AM_CPPFLAGS) -DCH3RMA_VERSION='"$(VERSION)"' -DCH3RMA_HOST='"$(HOST_NAME)"'
ch3rma_info_LDADD = libch3rma.a $(engine_libs)
dist_man_MANS = $(manual_pages)
dist_pkgdata_DATA = LICENSE
exampledir = $(pkgdatadir)/examples
dist_example_DATA = examples/halo.c examples/counter.c examples/example.h

check_PROGRAMS = $(unit_tests)
TESTS = $(unit_tests)
LDADD = libch3rma.a $(engine_libs) $(CHECK_LIBS)
EXTRA_PROGRAMS =
CLEANFILES = $(EXTRA_PROGRAMS)

if WITH_MPICH
dist_bin_SCRIPTS = tools/ch3rma-run
dist_man_MANS += tools/ch3rma-run.1
noinst_LIBRARIES += libadapter.a
libadapter_a_SOURCES = $(adapter_sources)
libadapter_a_CPPFLAGS = $(AM_CPPFLAGS) @$(MPICH)/cflags
EXTRA_libadapter_a_DEPENDENCIES = $(srcdir)/sources.am

libmpi.so.12: libadapter.a libch3rma.a
	$(AM_V_GEN)CC='$(CC)' $(srcdir)/maint/link $(MPICH) libadapter.a libch3rma.a $@ \
		$(CFLAGS) $(EXTRA_CFLAGS) $(LDFLAGS)
CLEANFILES += libmpi.so.12
all-local: libmpi.so.12

install-exec-local: libmpi.so.12
	DESTDIR='$(DESTDIR)' $(srcdir)/maint/relocate $(MPICH) '$(DESTDIR)$(prefix)' libmpi.so.12 \
		'$(filter -fsanitize% --coverage,$(EXTRA_CFLAGS))'
endif
AUTOMAKE_OPTIONS = -Wno-portability

EXTRA_DIST = .ci .clang-format .clang-tidy CONTRIBUTING.md README.md \
	bench debian docs examples maint packaging src test tools

## EXTRA_DIST also finds these folders' namesakes in a build folder.
dist-hook:
	find $(distdir) \( -name .deps -o -name .dirstamp -o -name __pycache__ -o -name '*.o' \) \
		-prune -exec rm -rf {} +
	cd $(distdir) && find test tools -type f -perm -u+x | while read -r file; do \
		test -e "$(abs_srcdir)/$$file" || rm "$$file"; done

include $(srcdir)/sources.am
