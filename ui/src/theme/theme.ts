import { Store } from "../base/store";

export type Theme = "light" | "dark";

const KEY = "stepscope-theme";
const theme = new Store<Theme>("light");

export const useTheme = () => theme.use();

// Reads the saved theme, and first saves one if it is given. A frame may be denied storage.
function saved(value?: Theme): string | null {
  try {
    if (value) localStorage.setItem(KEY, value);
    return localStorage.getItem(KEY);
  } catch {
    return null;
  }
}

function apply(value: Theme): void {
  document.documentElement.dataset.theme = value;
  theme.set(value);
}

export function toggleTheme(): void {
  apply(theme.value === "dark" ? "light" : "dark");
  saved(theme.value);
}

export function startTheme(): void {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => apply((saved() ?? (system.matches && "dark")) === "dark" ? "dark" : "light");
  system.addEventListener("change", follow);
  follow();
}
