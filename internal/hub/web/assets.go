package web

import (
	"bytes"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"
)

//go:embed static templates
var embedded embed.FS

// contentTypes does not depend on the machine's own table, which a browser would be held to.
var contentTypes = map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"}

type assets struct {
	templates *template.Template
	static    map[string][]byte
	// build changes with any static file, and has an open page load them again.
	build string
}

func loadAssets() assets {
	a := assets{templates: template.Must(template.New("").Funcs(templateFuncs).ParseFS(embedded, "templates/*.html")), static: map[string][]byte{}}
	var all strings.Builder
	names, _ := fs.Glob(embedded, "static/*") // Embedded files are always there.
	for _, name := range names {
		content, _ := embedded.ReadFile(name)
		a.static[path.Base(name)] = content
		all.Write(content)
	}
	a.build = digest(all.String())[:16]
	return a
}

func (a assets) serve(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	content, found := a.static[name]
	if !found {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", strconv.Quote(a.build))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
