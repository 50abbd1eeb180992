/* The CA of the benchmark's web server. It is kept in a folder, since hutch reads its roots as it starts. */
#pragma once

#include "http/certificate.h"

#define AUTHORITY_CERTIFICATE_FILE "ca.pem"

int authority_make(const char *folder, struct error *err);
int authority_read(const char *folder, struct identity *ret, struct error *err);
