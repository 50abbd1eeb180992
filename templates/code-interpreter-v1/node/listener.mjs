// Reads the server's requests on a thread of its own, so that it can break off a cell that never yields.
import { Session } from "node:inspector";
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import { parentPort, workerData } from "node:worker_threads";

const PATIENCE_MS = 250;
const { fd, interruptHeard } = workerData;

function breakOff() {
  const session = new Session();
  session.connectToMainThread();
  return new Promise((resolve) => session.post("Runtime.terminateExecution", resolve)).then(() =>
    session.disconnect(),
  );
}

for await (const line of createInterface(new Socket({ fd, writable: false }))) {
  const request = JSON.parse(line);
  Atomics.store(interruptHeard, 0, 0);
  parentPort.postMessage(request);
  if (request.interrupt && Atomics.wait(interruptHeard, 0, 0, PATIENCE_MS) === "timed-out") breakOff();
}
