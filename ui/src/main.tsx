import { render } from "preact";
import { App } from "./app";
import { startRouting } from "./lib/route";
import { startTheme } from "./lib/theme";

startTheme();
startRouting();
render(<App />, document.getElementById("app") ?? document.body);
