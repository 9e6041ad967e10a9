# Builds the viewer, which the program embeds.

NPM := npm --prefix ui --silent
UI_PACKAGES := ui/node_modules/.package-lock.json
VIEWER := ui/dist/index.html

# A Node from elsewhere brings its own npm, which Debian's would conflict with.
$(UI_PACKAGES): ui/package.json ui/package-lock.json
	@command -v npm >/dev/null || $(PACKAGES) nodejs npm
	npm --prefix ui ci --ignore-scripts --no-audit --no-fund --loglevel error
	@touch $@

$(VIEWER): $(UI_PACKAGES) ui/build.js $(shell find ui/src)
	$(NPM) run build
