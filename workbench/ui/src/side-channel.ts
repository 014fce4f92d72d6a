// Asks a subshell of the kernel, which answers even while a cell runs.
// The other half is workbench/python/widgets/side_channel.py.

const COMM_ID = "tensorglass-side";

interface Received {
  header: { msg_type: string };
  content: { data?: unknown; subshell_id?: string };
}

/** What we use of JupyterLab's connection to a kernel. Other notebooks have none of it. */
export interface Kernel {
  clientId: string;
  supportsSubshells?: boolean;
  requestCreateSubshell(content: object): { done: Promise<Received> };
  sendShellMessage(message: object): {
    onIOPub: (message: Received) => void;
    done: Promise<unknown>;
  };
}

/** The reply, or nothing if this way is closed. */
export type AskAside = (data: object) => Promise<unknown>;

export function sideChannel(kernel: Kernel | null | undefined): AskAside {
  let subshell: Promise<Received> | undefined;
  return async (data) => {
    if (!kernel?.supportsSubshells) return undefined;
    subshell ??= kernel.requestCreateSubshell({}).done;
    const header = {
      msg_id: Math.random().toString(36).slice(2),
      msg_type: "comm_msg",
      session: kernel.clientId,
      subshell_id: (await subshell).content.subshell_id,
      date: new Date().toISOString(),
      username: "",
      version: "5.3",
    };
    const content = { comm_id: COMM_ID, data };
    const rest = { channel: "shell", parent_header: {}, metadata: {}, buffers: [] };
    const future = kernel.sendShellMessage({ header, content, ...rest });
    let reply: unknown;
    future.onIOPub = (message) => {
      if (message.header.msg_type === "comm_msg") reply = message.content.data;
    };
    await future.done;
    return reply;
  };
}
