include handlers/coll/Makefile.mk
include handlers/job/Makefile.mk
include handlers/relay/Makefile.mk
include handlers/rma/Makefile.mk
