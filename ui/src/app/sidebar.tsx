import { useContext } from "preact/hooks";
import { Captures } from "../api/catalog";
import { snapshot } from "../api/client";
import { go, linkTo, linkToCapture, useRoute } from "../routing/route";
import { type Choice, Dropdown } from "../widgets/controls";
import { Icon, Logo } from "../widgets/icons";
import type { Section } from "./contents";
import type { Page } from "./pages";

const lastParts = (path: string) =>
  path.replace("/plugins/profile", "").split("/").filter(Boolean).slice(-2).join("/");

function CapturePicker({ page }: { page?: Page }) {
  const { captures } = useContext(Captures);
  const { path = "" } = useRoute().params;
  const listed = captures.find((capture) => capture.path === path);
  if (!path) return null;
  if (captures.length < 2) {
    return (
      <div class="capture-name clip" title={path}>
        {listed?.name ?? lastParts(path)}
      </div>
    );
  }
  const open = (next: string) =>
    go(linkToCapture(page?.needsCapture ? page.name : "overview", next));
  const choices = captures.map(({ path, name }): Choice => [path, name ?? path]);
  if (!listed) choices.unshift([path, lastParts(path)]);
  return <Dropdown label="Capture" title={path} value={path} choices={choices} onChange={open} />;
}

export function Sidebar(props: { sections: readonly Section[]; loading: boolean; current?: Page }) {
  const { sections, current } = props;
  const { path } = useRoute().params;
  const item = (page: Page) => {
    const usable = !page.needsCapture || !!path;
    return (
      <a
        key={page.name}
        class={page.icon ? undefined : "minor"}
        href={usable ? linkTo(page.name) : undefined}
        title={usable ? page.summary : "Choose a capture first"}
        aria-label={page.title}
        aria-current={page.name === (current?.parent ?? current?.name) ? "page" : undefined}
      >
        <Icon name={page.icon ?? "table"} />
        <span>{page.title}</span>
      </a>
    );
  };
  return (
    <aside class="sidebar">
      <a class="brand" href={linkTo(snapshot ? "overview" : "captures")} aria-label="Stepscope">
        <Logo />
        <span>Stepscope</span>
      </a>
      <CapturePicker page={current} />
      <nav aria-label="Pages" aria-busy={props.loading}>
        {sections.flatMap(({ question, pages }) => [
          question && <h2 key={question}>{question}</h2>,
          ...pages.map(item),
        ])}
      </nav>
    </aside>
  );
}
