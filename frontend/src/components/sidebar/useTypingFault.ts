import { useEffect, useState } from "preact/hooks";

/** What is wrong with a typed text. `check` asks the server, which has the one parser, and rejects with the fault. */
export function useTypingFault(
  text: string,
  check: (text: string) => Promise<unknown>,
  inputs: unknown[],
): string | undefined {
  const [found, setFound] = useState<{ text: string; fault: string }>();
  useEffect(() => {
    let wanted = true;
    if (text) check(text).catch((error: Error) => wanted && setFound({ text, fault: error.message }));
    return () => {
      wanted = false;
    };
  }, [text, ...inputs]);
  return found?.text === text ? found.fault : undefined;
}
