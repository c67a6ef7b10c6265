/** TensorBoard's channel to a plugin's frame, which tells when it has reloaded its data. */

interface Message {
  type: string;
  id: number;
  isReply: boolean;
}

export function onReload(listener: () => void): void {
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = (event) => {
    const { type, id, isReply }: Message = JSON.parse(event.data);
    if (isReply) return;
    // TensorBoard holds on to each message until it is answered.
    port1.postMessage(JSON.stringify({ type, id, payload: null, error: null, isReply: true }));
    if (type === "experimental.DataReloaded") listener();
  };
  window.parent.postMessage("experimental.bootstrap", window.location.origin, [port2]);
}
