/* Starts a library that would otherwise print, take signals or hook malloc. */
#ifndef BASE_GUEST_H
#define BASE_GUEST_H

/*
 * Returns start(user). It runs on one thread at a time, with the NULL-ended defaults added to the
 * environment, since such libraries read some settings from nowhere else. The user's own values
 * win. Another thread may keep what getenv gave it meanwhile, so the strings must be static.
 */
int ami_start_as_guest(char *const *defaults, int (*start)(void *user), void *user);

#endif
