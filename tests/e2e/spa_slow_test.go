//go:build slow

package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// singlePageApplication routes by the history, and loads its views as modules, which a browser runs
// only if their type is right. It reports each view that it shows, and walks through itself: a link,
// the back button, another page load, and the deep link again.
var singlePageApplication = map[string]string{
	"index.html": singlePage("first"),
	"main.js": `
import {show} from "./router.mjs";
addEventListener("popstate", async () => { await show("back"); location.assign("/orders/8"); });
document.querySelector("a").onclick = event => {
	event.preventDefault();
	history.pushState(null, "", event.target.href);
	show("link").then(() => history.back());
};
await show("load");
if (!sessionStorage.deepLink) {
	sessionStorage.deepLink = location.href;
	document.querySelector("a").click();
} else if (location.href != sessionStorage.deepLink) {
	location.assign(sessionStorage.deepLink);
}`,
	"router.mjs": `
export async function show(how) {
	const [, name, id] = location.pathname.split("/");
	const main = document.querySelector("main");
	main.textContent = await import("./" + name + ".js").then(view => view.render(id, location.search), String);
	await fetch("/api/report", {method: "POST", body: [how, document.title, main.textContent].join(": ")});
}`,
	"users.js":  `export const render = (id, query) => "user " + decodeURIComponent(id) + query;`,
	"orders.js": `export const render = id => "order " + id;`,
}

func singlePage(release string) string {
	return fmt.Sprintf(`<!doctype html><meta charset="utf-8"><title>%s</title>
<script type="module" src="/main.js"></script><a href="/orders/7">An order</a><main></main>`, release)
}

func TestSlowChromiumOpensADeepLinkOfASinglePageApplication(t *testing.T) {
	t.Parallel()
	chromium := rig.Program(t, "chromium")
	host, address, root := rig.Inside(t, testhost.NewHost(t)), rig.FreeAddress(), rig.TempDir(t)
	deploy := func(name, text string) {
		t.Helper()
		// Unless told otherwise, a browser keeps so old a file for weeks.
		old, path := time.Now().AddDate(-1, 0, 0), filepath.Join(root, name)
		rig.WriteFile(t, root, name, text)
		if err := os.Chtimes(path, old, old); err != nil {
			t.Fatal(err)
		}
	}
	for name, text := range singlePageApplication {
		deploy(name, text)
	}
	reports, proceed := make(chan string, 8), make(chan struct{}, 8)
	api := host.Serve(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		reports <- string(body)
		select {
		case <-proceed:
		case <-r.Context().Done():
		}
	})
	host.Cutwater(`
listeners:
  - address: "%s"
    routes:
      - {path: /api/, proxy: "http://%s"}
      - files: {root: "%s", fallback: /index.html}
`, address, api, root)

	startChromium(t, host, chromium, "http://"+address+"/users/zo%C3%AB.b/profile?tab=2")
	for step, want := range []string{
		"load: first: user zoë.b?tab=2", "link: first: order 7", "back: first: user zoë.b?tab=2",
		"load: second: order 8", "load: second: user zoë.b?tab=2",
	} {
		select {
		case report := <-reports:
			if report != want {
				t.Fatalf("the page reports %q, want %q", report, want)
			}
		case <-time.After(2 * rig.Patience):
			t.Fatalf("the page never reported %q", want)
		}
		if step == 0 {
			deploy("index.html", singlePage("second"))
		}
		proceed <- struct{}{}
	}
}
