/* The client of the egress measure: this program, called with FETCH_OPTION on the host or in a sandbox. */
#pragma once

#define FETCH_OPTION "--fetch"

/*
 * `argv` holds what follows the option:
 *   URL    the server's base
 *   DIAL   the name or address to connect to, which is resolved once and untimed
 *   ROOTS  a PEM file of the CAs to trust
 *   SIZE   the bytes to ask for
 *   COUNT  how many times, each on a new connection
 * Prints the nanoseconds from each connect to its last byte, one on a line. Returns the exit status.
 */
int fetch_main(int argc, char **argv);
