/* A container's agent, for which the warden has made all ready. Under another name, its reader of programs.
 */
#include "base/text.h"
#include "guest/agent.h"
#include "guest/chores/chores.h"
#include "guest/exec_reader.h"
#include "wire/execution.h"

#include <sys/prctl.h>

int main(int argc, char **argv)
{
    if (argc > 1)
        return chore_run(argc, argv);
    if (argc == 0 || !text_equal(argv[0], EXEC_READER_NAME))
        return agent_run();
    prctl(PR_SET_NAME, EXEC_READER_NAME);
    exec_reader_run(EXEC_READER_FD_GATE, EXEC_READER_FD_OUT, EXEC_READER_FD_CONTAINER);
    return EXIT_SUCCESS;
}
