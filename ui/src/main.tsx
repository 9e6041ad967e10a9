import { render } from "preact";
import { App } from "./app/app";
import { startRouting } from "./routing/route";
import { startTheme } from "./theme/theme";

startTheme();
startRouting();
render(<App />, document.getElementById("app") ?? document.body);
