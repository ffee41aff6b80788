# Every page in these two folders is installed, so a new one needs no line here.
EXTRA_DIST += docs
MANUAL = $(srcdir)/docs/*.md $(srcdir)/docs/*.svg
MAN_PAGES = $(srcdir)/docs/man/*.[1-8]
# The names that the man page $$page describes. All but its own become links to it.
MAN_NAMES = `sed -n '/^\.Sh NAME/,/^\.Nd/s/^\.Nm \([^ ]*\).*/\1/p' "$$page"`

install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(docdir)"
	$(INSTALL_DATA) $(MANUAL) "$(DESTDIR)$(docdir)"
	@set -e; for page in $(MAN_PAGES); do \
		file=$${page##*/}; section=$${page##*.}; into="$(DESTDIR)$(mandir)/man$$section"; \
		$(MKDIR_P) "$$into"; \
		for name in $(MAN_NAMES); do \
			test "$$name.$$section" = "$$file" || ln -sf "$$file" "$$into/$$name.$$section"; \
		done; \
		$(INSTALL_DATA) "$$page" "$$into"; \
	done

uninstall-local:
	@for page in $(MANUAL); do rm -f "$(DESTDIR)$(docdir)/$${page##*/}"; done
	@for page in $(MAN_PAGES); do \
		section=$${page##*.}; \
		for name in $(MAN_NAMES); do rm -f "$(DESTDIR)$(mandir)/man$$section/$$name.$$section"; done; \
	done
