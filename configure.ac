AC_PREREQ([2.69])
AC_INIT([libam], [0.1.0])
AC_CONFIG_SRCDIR([am/am.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT

PKG_CHECK_MODULES([URCU], [liburcu-bp >= 0.11])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.0])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.10])

AC_CONFIG_FILES([Makefile libam.pc])
AC_OUTPUT
