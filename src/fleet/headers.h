/* What gateways and nodes tell each other beside a client's request. No client and no guest can set these. */
#pragma once

#define FLEET_HEADER_PREFIX "Hutch-Fleet-"
/* To a node, the records that it must have applied. From one, its newest. */
#define HEADER_REVISION FLEET_HEADER_PREFIX "Revision"
/* A client has chosen the path, so it must not reach the routes that are for gateways. */
#define HEADER_FOR_CLIENT FLEET_HEADER_PREFIX "For-Client"
/* The client came by TLS. */
#define HEADER_CLIENT_TLS FLEET_HEADER_PREFIX "Tls"
/* With 428: the team is near a quota, so the call is to come again with HEADER_ELSEWHERE. */
#define HEADER_NEEDS_USE FLEET_HEADER_PREFIX "Needs-Use"
/* What the team holds on all other nodes, as a JSON array by enum quota. */
#define HEADER_ELSEWHERE FLEET_HEADER_PREFIX "Elsewhere"
/* An MCP message, whose tool may make sandboxes. The node may answer it with HEADER_NEEDS_USE. */
#define HEADER_MAY_GROW FLEET_HEADER_PREFIX "May-Grow"
/* Of the nodes that get this call, only the one of that name counts it against the team's rate. */
#define HEADER_COUNTED_BY FLEET_HEADER_PREFIX "Counted-By"
/* A DELETE is only for the snapshot that was made at that millisecond. */
#define HEADER_MADE_AT FLEET_HEADER_PREFIX "Made-At"
/* Every node would refuse it. */
#define HEADER_FINAL FLEET_HEADER_PREFIX "Final"
/* The node has no such sandbox. */
#define HEADER_UNKNOWN FLEET_HEADER_PREFIX "Unknown"
/* With a page of the audit trail, in ms since 1970: see struct trail_page. */
#define HEADER_CLOCK FLEET_HEADER_PREFIX "Clock"
#define HEADER_REACHED FLEET_HEADER_PREFIX "Reached"

/* Clients see these. */
#define HEADER_MOVING "Hutch-Moving"
#define HEADER_NODE "Hutch-Node"
#define HEADER_PARTIAL "Hutch-Partial"

#define NODE_ROUTE "/hutch/v1/node"
