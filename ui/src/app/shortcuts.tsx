import { useEffect, useRef } from "preact/hooks";
import { IconButton } from "../widgets/controls";
import { Facts } from "../widgets/layout";

const SECTIONS: [string, [keys: string, action: string][]][] = [
  [
    "Everywhere",
    [
      ["[ , ]", "Previous or next page"],
      ["/", "Search or filter"],
      ["T", "Light or dark"],
      ["?", "This list"],
    ],
  ],
  [
    "Timeline",
    [
      ["W , S", "Zoom in or out at the pointer"],
      ["A , D", "Pan left or right"],
      ["Ctrl + wheel", "Zoom; so does a pinch, or the wheel on the ruler"],
      ["Drag", "Pan; so does a sideways swipe"],
      ["Shift + drag", "Select a range; so does a drag on the ruler"],
      ["Enter , Shift + Enter", "Next or previous match"],
      ["F", "Zoom to the selection"],
      ["M", "Select the range of the selected event"],
      ["0", "Show the whole capture"],
      ["Esc", "Clear the selection"],
    ],
  ],
];

const keyCaps = (keys: string) => keys.split(" , ").map((key) => <kbd>{key}</kbd>);

export function Shortcuts({ onClose }: { onClose: () => void }) {
  const ref = useRef<HTMLDialogElement>(null);
  useEffect(() => ref.current?.showModal(), []);
  return (
    <dialog
      ref={ref}
      aria-label="Keyboard and mouse"
      onClose={onClose}
      onClick={(e) => e.target === ref.current && onClose()}
    >
      <div class="dialog-body">
        <header>
          <h2>Keyboard and mouse</h2>
          <IconButton icon="close" label="Close" onClick={onClose} />
        </header>
        {SECTIONS.map(([title, entries]) => (
          <section>
            <h3>{title}</h3>
            <Facts facts={entries.map(([keys, action]) => [keyCaps(keys), action])} />
          </section>
        ))}
      </div>
    </dialog>
  );
}
