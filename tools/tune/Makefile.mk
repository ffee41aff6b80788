bin_PROGRAMS += am-tune
am_tune_SOURCES = \
	tools/tune/census.c tools/tune/census.h \
	tools/tune/check.c \
	tools/tune/choose.c tools/tune/choose.h \
	tools/tune/computing.c tools/tune/computing.h \
	tools/tune/fit.c tools/tune/fit.h \
	tools/tune/knobs.c tools/tune/knobs.h \
	tools/tune/links.c tools/tune/links.h \
	tools/tune/loads.c tools/tune/loads.h \
	tools/tune/main.c \
	tools/tune/model.c tools/tune/model.h \
	tools/tune/predict.c \
	tools/tune/probe.c tools/tune/probe.h \
	tools/tune/replay.c tools/tune/replay.h \
	tools/tune/request.h \
	tools/tune/screen.c \
	tools/tune/sizes.h \
	tools/tune/survey.c tools/tune/survey.h \
	tools/tune/suspects.c tools/tune/suspects.h \
	tools/tune/tune.c \
	tools/tune/tuning_file.c tools/tune/tuning_file.h \
	tools/tune/verdict.c tools/tune/verdict.h
am_tune_CPPFLAGS = $(COMMAND_CPPFLAGS)
am_tune_LDADD = tools/trace/libtrace.la $(APPLICATION_LIBS)

if HAVE_SCOTCH
am_tune_SOURCES += \
	tools/tune/place.c tools/tune/place.h \
	tools/tune/place_files.c tools/tune/place_files.h \
	tools/tune/place_model.c \
	tools/tune/place_scotch.c \
	tools/tune/place_slots.c
am_tune_CPPFLAGS += $(SCOTCH_CFLAGS)
am_tune_LDADD += $(SCOTCH_LIBS)
else
am_tune_SOURCES += tools/tune/place_absent.c
endif
