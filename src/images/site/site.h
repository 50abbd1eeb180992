/*
 * A site is the layer that fits a template to this host. templates/base/furnish leaves its ingredients in a
 * folder, which an order names as "site".
 */
#pragma once

#include "images/images.h"

#define SITE_ROOTS_PATH "usr/local/share/ca-certificates/hutch.crt"
#define SITE_BUNDLE_PATH "etc/ssl/certs/ca-certificates.crt"
#define SITE_SUDOERS_PATH "etc/sudoers.d/hutch"
#define SITE_APT_PATH "etc/apt/apt.conf.d/50hutch"
#define SITE_PIP_PATH "etc/pip.conf"
#define SITE_SPARE_PIP_PATH "etc/xdg/pip/pip.conf"
#define SITE_USR_NPM_PATH "usr/etc/npmrc"

/* {site, tree, into, gvisor_into?, gvisor_sudo?} gives {changed}. */
int site_furnish(const json_t *order, json_t *result, struct error *err);
/* {root, below, site?}. `below` is without a site. */
int site_scrub(const json_t *order, json_t *result, struct error *err);
/* {tree, site_layer, into, with_disk} gives {changed}, which is about site.cpio. */
int site_machine(const json_t *order, json_t *result, struct error *err);
