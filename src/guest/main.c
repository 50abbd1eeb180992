/* A container's agent. The warden has made all ready. */
#include "guest/agent.h"

int main(void)
{
    return agent_run();
}
