package api

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	kjson "sigs.k8s.io/json"

	"github.com/spokewire/spokewire/internal/quickjson"
)

const (
	// maxBodyBytes leaves room beside the largest bundle for its status, which clients send back.
	maxBodyBytes = 16 << 20
	jsonType     = "application/json"
)

// mediaType is that of the body. It is JSON if the client names none.
func (c call) mediaType() string {
	contentType := c.Request.Header.Get("Content-Type")
	if contentType == "" {
		return jsonType
	}
	media, _, _ := mime.ParseMediaType(contentType)
	return media
}

func unsupportedMedia(message string) error {
	return failure(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType, message)
}

func unreadable(err error) error {
	return apierrors.NewBadRequest("cannot read the body: " + err.Error())
}

func (c call) body() ([]byte, error) {
	tooLarge := apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("the size limit of a request is %d MiB; split the bundle into several", maxBodyBytes>>20))
	if c.ContentLength > maxBodyBytes {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.ResponseWriter, c.Body, maxBodyBytes))
	if _, exceeded := errors.AsType[*http.MaxBytesError](err); exceeded {
		return nil, tooLarge
	} else if err != nil {
		return nil, unreadable(err)
	}
	if !utf8.Valid(body) {
		return nil, apierrors.NewBadRequest("the body is not UTF-8")
	}
	return body, nil
}

// decode reads a JSON body.
func (c call) decode(into any) error {
	if c.mediaType() != jsonType {
		return unsupportedMedia("the body must be " + jsonType)
	}
	body, err := c.body()
	if err != nil || (len(body) == 0 && c.Method == http.MethodDelete) {
		return err
	}
	if work, isBundle := into.(*workv1.ManifestWork); isBundle { // Most are flawless, and so need not the slower decoder's account.
		var quick workv1.ManifestWork
		if quickjson.UnmarshalStrict(body, &quick) == nil {
			*work = quick
			return nil
		}
	}
	return c.unmarshal(body, into)
}

// unmarshal refuses a misspelt or repeated field unless the caller asks, with fieldValidation, for a warning or for silence.
func (c call) unmarshal(data []byte, into any, only ...kjson.StrictOption) error {
	faults, err := kjson.UnmarshalStrict(data, into, only...)
	if err != nil {
		return unreadable(err)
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
