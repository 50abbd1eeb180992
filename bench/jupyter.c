#include "jupyter.h"

#include "base/memory.h"
#include "command.h"

static const char program[] =
    "import json, sys, time\n"
    "from jupyter_client.manager import start_new_kernel\n"
    "count, pause_ms = map(int, sys.argv[1:])\n"
    "began = time.perf_counter()\n"
    "manager, client = start_new_kernel()\n"
    "start_ms, cells_ms = (time.perf_counter() - began) * 1e3, []\n"
    "for _ in range(count):\n"
    "    messages = []\n"
    "    time.sleep(pause_ms / 1e3)\n"
    "    began = time.perf_counter()\n"
    "    client.execute_interactive('1+1', output_hook=messages.append, timeout=60)\n"
    "    cells_ms.append((time.perf_counter() - began) * 1e3)\n"
    "    results = [each['content']['data'] for each in messages if each['msg_type'] == 'execute_result']\n"
    "    if results != [{'text/plain': '2'}]:\n"
    "        sys.exit(f'1+1 gave {results}')\n"
    "client.stop_channels()\n"
    "manager.shutdown_kernel(now=True)\n"
    "print(json.dumps({'start': start_ms, 'cells': cells_ms}))\n";

int jupyter_sample(const struct sandbox *sandbox, size_t count, struct samples *starts, struct samples *cells,
                   struct error *err)
{
    _auto_free_ char *total = xasprintf("%zu", CELLS_DROPPED + count),
                     *pause_ms = xasprintf("%d", CELL_PAUSE_MS);
    const char *argv[] = {"/usr/bin/python3", "-c", program, total, pause_ms, NULL};
    _auto_buffer_ struct buffer output = {0};
    _auto_json_ json_t *timings = NULL;
    json_t *list;
    double start;

    if (command_output(sandbox, argv, &output, err) < 0 ||
        json_parse(buffer_cursor(&output), &timings, err) < 0) {
        error_prepend(err, "cannot time jupyter_client");
        return err->code;
    }
    if (json_unpack(timings, "{sf so}", "start", &start, "cells", &list) < 0 ||
        json_array_size(list) != CELLS_DROPPED + count)
        return error_set(err, -EPROTO, "the timings of jupyter_client are incomplete");

    samples_add(starts, start);
    for (size_t i = CELLS_DROPPED; i < json_array_size(list); i++)
        samples_add(cells, json_real_value(json_array_get(list, i)));
    return 0;
}
