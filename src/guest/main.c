/* A container's agent. The warden has made all ready. */
#include "guest/agent.h"
#include "guest/chores/chores.h"

int main(int argc, char **argv)
{
    return argc > 1 ? chore_run(argc, argv) : agent_run();
}
