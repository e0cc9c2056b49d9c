package api

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	kjson "sigs.k8s.io/json"

	"github.com/spokewire/spokewire/internal/hub/store"
)

// maxBodyBytes leaves room beside the largest bundle for its status, which clients send back.
const maxBodyBytes = 16 << 20

// decode reads a JSON body. A misspelt or repeated field is refused unless the
// caller asks, with fieldValidation, for a warning or for silence.
func (c call) decode(into any) error {
	if contentType := c.Request.Header.Get("Content-Type"); contentType != "" {
		if media, _, _ := mime.ParseMediaType(contentType); media != "application/json" {
			return failure(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType, "the body must be application/json")
		}
	}
	tooLarge := apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the size limit of a request is %d MiB; split the bundle into several", maxBodyBytes>>20))
	if c.ContentLength > maxBodyBytes {
		return tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.ResponseWriter, c.Body, maxBodyBytes))
	if _, exceeded := errors.AsType[*http.MaxBytesError](err); exceeded {
		return tooLarge
	} else if err != nil {
		return apierrors.NewBadRequest("cannot read the body: " + err.Error())
	}
	if len(body) == 0 && c.Method == http.MethodDelete {
		return nil
	}
	if !utf8.Valid(body) {
		return apierrors.NewBadRequest("the body is not UTF-8")
	}

	faults, err := kjson.UnmarshalStrict(body, into)
	if err != nil {
		return apierrors.NewBadRequest("cannot read the body: " + err.Error())
	}
	switch c.URL.Query().Get("fieldValidation") {
	case metav1.FieldValidationIgnore:
	case metav1.FieldValidationWarn:
		for _, fault := range faults {
			c.warn(fault.Error())
		}
	default:
		if len(faults) > 0 {
			return apierrors.NewBadRequest(errors.Join(faults...).Error())
		}
	}
	return nil
}

// warn adds a warning that kubectl and the hub's CLI print.
func (c call) warn(text string) {
	const miscellaneous = 299
	if header, err := utilnet.NewWarningHeader(miscellaneous, "-", text); err == nil {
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
	return store.Request{Actor: c.actor, DryRun: len(dryRun) > 0}, nil
}

func (c call) listOptions(kind store.Kind) (metav1.ListOptions, store.Query, error) {
	var options metav1.ListOptions
	values := c.URL.Query()
	err := metav1.Convert_url_Values_To_v1_ListOptions(&values, &options, nil)
	query := store.Query{Kind: kind, Namespace: c.PathValue("namespace")}
	if err == nil {
		query.Labels, err = labels.Parse(options.LabelSelector)
	}
	if err == nil {
		query.Fields, err = fields.ParseAndTransformSelector(options.FieldSelector, func(field, value string) (string, string, error) {
			if field != store.NameField && field != store.NamespaceField {
				return "", "", fmt.Errorf("fieldSelector takes %s and %s, not %q", store.NameField, store.NamespaceField, field)
			}
			return field, value, nil
		})
	}
	if err != nil {
		return options, query, apierrors.NewBadRequest(err.Error())
	}
	return options, query, nil
}
