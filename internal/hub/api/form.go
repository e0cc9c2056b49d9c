package api

import (
	"cmp"
	"fmt"
	"time"

	"github.com/munnerz/goautoneg"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
)

var metadataKind = metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata")

// form is the shape in which a client wants objects.
type form struct {
	table bool
	// content says how much of each object is sent, alone or in a table's row.
	content metav1.IncludeObjectPolicy
	conceal concealer
}

func (c call) form() (form, error) {
	f, err := c.acceptedForm()
	f.conceal = c.conceal
	return f, err
}

// acceptedForm takes the first of the client's choices that the hub has. Every answer is JSON, which all clients read.
func (c call) acceptedForm() (form, error) {
	for _, choice := range goautoneg.ParseAccept(c.Request.Header.Get("Accept")) {
		isMeta := choice.Params["g"] == metav1.GroupName && choice.Params["v"] == "v1"
		switch as := choice.Params["as"]; {
		case choice.Type+"/"+choice.SubType != jsonType:
		case as == "":
			return form{content: metav1.IncludeObject}, nil
		case isMeta && as == "Table":
			return c.tableForm()
		case isMeta && (as == metadataKind.Kind || as == metadataKind.Kind+"List"):
			return form{content: metav1.IncludeMetadata}, nil
		}
	}
	return form{content: metav1.IncludeObject}, nil
}

func (c call) tableForm() (form, error) {
	switch content := cmp.Or(metav1.IncludeObjectPolicy(c.URL.Query().Get("includeObject")), metav1.IncludeMetadata); content {
	case metav1.IncludeNone, metav1.IncludeMetadata, metav1.IncludeObject:
		return form{table: true, content: content}, nil
	default:
		return form{}, apierrors.NewBadRequest(fmt.Sprintf("includeObject is %.40q; use None, Metadata or Object", content))
	}
}

func (f form) isBrief() bool { return f.table && f.content != metav1.IncludeObject }

func (f form) show(r resource, o metav1.Object) object { return f.conceal.object(r.show(o)) }

// one returns what stands for an object of the store.
func (f form) one(r resource, o metav1.Object) any {
	if f.table {
		return f.list(r, []metav1.Object{o}, metav1.ListMeta{ResourceVersion: o.GetResourceVersion()})
	}
	return f.trim(f.show(r, o))
}

func (f form) list(r resource, objects []metav1.Object, m metav1.ListMeta) any {
	if f.table {
		return f.tabulate(r, objects, m)
	}
	list := v1alpha1.List[metav1.Object]{TypeMeta: typeMeta(r.gvk), ListMeta: m, Items: make([]metav1.Object, len(objects))}
	if f.content == metav1.IncludeMetadata {
		list.TypeMeta = typeMeta(metadataKind)
	}
	list.Kind += "List"
	for i, o := range objects {
		list.Items[i] = f.trim(f.show(r, o))
	}
	return list
}

// bookmark returns an object that has only a resource version and annotations.
func (f form) bookmark(r resource, seq int64, annotations map[string]string) any {
	if f.table {
		return f.tabulate(r, nil, metav1.ListMeta{ResourceVersion: formatSeq(seq)})
	}
	o := r.empty()
	o.GetObjectKind().SetGroupVersionKind(r.gvk)
	o.SetResourceVersion(formatSeq(seq))
	o.SetAnnotations(annotations)
	return f.trim(o)
}

func (f form) trim(o object) metav1.Object {
	switch f.content {
	case metav1.IncludeNone:
		return nil
	case metav1.IncludeMetadata:
		partial := meta.AsPartialObjectMetadata(o)
		partial.TypeMeta = typeMeta(metadataKind)
		return partial
	default:
		return o
	}
}

// tableAnswer is a [metav1.Table] whose rows hold objects that are not yet encoded.
type tableAnswer struct {
	metav1.Table
	Rows []tableRow `json:"rows"`
}

type tableRow struct {
	Cells  []any         `json:"cells"`
	Object metav1.Object `json:"object"`
}

func (f form) tabulate(r resource, objects []metav1.Object, m metav1.ListMeta) tableAnswer {
	answer := tableAnswer{
		metav1.Table{TypeMeta: typeMeta(metav1.SchemeGroupVersion.WithKind("Table")), ListMeta: m, ColumnDefinitions: r.table.columns},
		make([]tableRow, len(objects)),
	}
	now := time.Now()
	for i, stored := range objects {
		o := f.show(r, stored)
		cells := r.table.cells(o, now)
		for j, cell := range cells {
			if text, isText := cell.(string); isText {
				cells[j] = printable.Line(text)
			}
		}
		answer.Rows[i] = tableRow{cells, f.trim(o)}
	}
	return answer
}

func typeMeta(gvk schema.GroupVersionKind) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind}
}
