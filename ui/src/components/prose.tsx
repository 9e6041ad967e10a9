/** A message from the program, with its `quoted` parts as code. */
export function Prose({ children }: { children: string }) {
  return <>{children.split("`").map((part, i) => (i % 2 === 1 ? <code>{part}</code> : part))}</>;
}
