package api

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/printable"
)

// warn adds a warning that kubectl and the hub's CLI print.
func (c call) warn(text string) {
	const miscellaneous = 299
	if header, err := utilnet.NewWarningHeader(miscellaneous, "-", printable.Line(text)); err == nil {
		c.ResponseWriter.Header().Add("Warning", header)
	}
}

// storeRequest reads dryRun from the query and, since a DELETE has it there, the body.
func (c call) storeRequest(dryRunInBody []string) (store.Request, error) {
	dryRun := slices.Concat(c.URL.Query()["dryRun"], dryRunInBody)
	for _, value := range dryRun {
		if value != metav1.DryRunAll {
			return store.Request{}, apierrors.NewBadRequest(fmt.Sprintf("dryRun is %q; the only value is %q", value, metav1.DryRunAll))
		}
	}
	request := store.Request{Actor: c.actor, DryRun: len(dryRun) > 0}
	from, err := c.number("from")
	if c.URL.Query().Has("from") {
		request.From = &from
	}
	return request, err
}

// command reads a request to the store, and the body that goes with it.
func (c call) command(body any) (store.Request, error) {
	if err := c.decode(body); err != nil {
		return store.Request{}, err
	}
	return c.storeRequest(nil)
}

// fieldManager is the parameter of that name or, as in Kubernetes, the program in the User-Agent.
func (c call) fieldManager() (string, error) {
	const parameter = "fieldManager"
	if manager := c.URL.Query().Get(parameter); manager != "" {
		if errs := metavalidation.ValidateFieldManager(manager, field.NewPath(parameter)); len(errs) > 0 {
			return "", apierrors.NewBadRequest(errs.ToAggregate().Error())
		}
		return manager, nil
	}
	program, _, _ := strings.Cut(c.UserAgent(), "/")
	if program == "" || !utf8.ValidString(program) || len(metavalidation.ValidateFieldManager(program, nil)) > 0 {
		return "unknown", nil
	}
	return program, nil
}

func (c call) listOptions(r resource) (metav1.ListOptions, store.Query, error) {
	var options metav1.ListOptions
	values := c.URL.Query()
	err := metav1.Convert_url_Values_To_v1_ListOptions(&values, &options, nil)
	query := store.Query{Kind: r.kind, Namespace: c.PathValue("namespace")}
	if err == nil {
		query.Labels, err = labels.Parse(options.LabelSelector)
	}
	if err == nil {
		query.Fields, err = fields.ParseAndTransformSelector(options.FieldSelector, func(name, value string) (string, string, error) {
			if name != store.NameField && name != store.NamespaceField {
				return "", "", fmt.Errorf("fieldSelector takes %s and %s, not %q", store.NameField, store.NamespaceField, name)
			}
			return name, value, nil
		})
	}
	if err != nil {
		return options, query, apierrors.NewBadRequest(err.Error())
	}
	query.Fields = withinReach{query.Fields, c.caller.Rights, r.access.clusterField}
	return options, query, nil
}

// point returns nil if the parameter is not there.
func (c call) point(parameter string) (*store.Point, error) {
	values := c.URL.Query()
	if !values.Has(parameter) {
		return nil, nil
	}
	text := values.Get(parameter)
	if seq, err := strconv.ParseUint(text, 10, 63); err == nil {
		return &store.Point{Seq: int64(seq)}, nil
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return &store.Point{Time: at}, nil
	}
	return nil, apierrors.NewBadRequest(fmt.Sprintf("%s is %.40q; give a sequence number or an RFC 3339 time", parameter, text))
}

// number returns 0 if the parameter is not there.
func (c call) number(parameter string) (int32, error) {
	text := c.URL.Query().Get(parameter)
	n, err := strconv.ParseUint(text, 10, 31)
	if text != "" && err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("%s is %.40q; give a number from 0 to 2147483647", parameter, text))
	}
	return int32(n), nil
}

func (c call) flag(parameter string) bool { return c.URL.Query().Get(parameter) == "true" }
