// Arguments: sandbox-runtime's library, its settings, and the command.
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { pathToFileURL } from "node:url";

const [library, settings, ...words] = process.argv.slice(1);
const { SandboxManager } = await import(pathToFileURL(library));
await SandboxManager.initialize(JSON.parse(settings));
const quoted = words.map((word) => `'${word.replaceAll("'", "'\\''")}'`);
const command = await SandboxManager.wrapWithSandbox(quoted.join(" "));
spawn(command, { shell: true, stdio: "inherit" }).on("exit", (code, signal) => {
  SandboxManager.cleanupAfterCommand();
  process.exit(code ?? 128 + constants.signals[signal]);
});
