import { useState } from "preact/hooks";
import { hasToken } from "../api/client";
import { queryString } from "../routing/route";
import { Button } from "../widgets/controls";
import { Icon } from "../widgets/icons";

/** A copied link has no token. With one, the server sets its cookie and the linked view opens. */
export function TokenForm() {
  const [typed, setTyped] = useState("");
  const submit = (event: Event) => {
    event.preventDefault();
    // People also paste the whole link that the server printed.
    const token = typed.trim().replace(/^.*[?&]token=([^&#]*).*$/, "$1");
    location.assign(`${location.pathname}?${queryString({ token })}${location.hash}`);
  };
  return (
    <form class="state" onSubmit={submit}>
      <Icon name="link" />
      <h3>This server needs its token</h3>
      <p>
        It is in the link that <code>stepscope serve</code> printed. Ask whoever started it.
      </p>
      {hasToken && (
        <p class="worse" role="alert">
          That was not its token.
        </p>
      )}
      <div class="toolbar">
        <input
          type="password"
          aria-label="Token"
          required
          autofocus
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        <Button class="button primary" label="Open" />
      </div>
    </form>
  );
}
