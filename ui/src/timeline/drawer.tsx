import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { clamp } from "../base/collections";
import { useParams } from "../routing/route";
import { IconButton, Segmented } from "../widgets/controls";

export interface Tab {
  name: string;
  label: string;
  content: ComponentChildren;
  close: () => void;
}

/** The panel under the timeline. Its top edge can be dragged. */
export function Drawer({ tabs }: { tabs: readonly Tab[] }) {
  const { panel } = useParams();
  const [height, setHeight] = useState(() => Math.min(290, innerHeight * 0.34));
  const tab = tabs.find(({ name }) => name === panel) ?? tabs[0];
  if (!tab) return null;
  const resize = (next: number) => setHeight(clamp(next, 90, innerHeight - 280));
  return (
    <section class="drawer" style={{ height }} aria-label="Details">
      <div
        class="drawer-edge"
        onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
        onPointerMove={(event) =>
          event.buttons === 1 &&
          resize(height + event.currentTarget.getBoundingClientRect().top + 4 - event.clientY)
        }
      />
      <header>
        <Segmented
          label="Details"
          value={tab.name}
          choices={tabs.map(({ name, label }) => [name, label])}
          param="panel"
        />
        <IconButton icon="close" label="Close the details" onClick={tab.close} />
      </header>
      <div class="drawer-body" key={tab.name}>
        {tab.content}
      </div>
    </section>
  );
}
