apiVersion: v1
kind: Namespace
metadata:
  name: billing
---
apiVersion: jetstream.nats.io/v1beta2
kind: Consumer
metadata:
  name: invoices-mailer
spec:
  durableName: mailer
  streamName: INVOICES
  ackPolicy: explicit
  filterSubject: invoices.due
  maxAckPending: 1500
  maxDeliver: 6
  ackWait: 45s
  backoff:
    - 45s
    - 90s
    - 5m
---
apiVersion: jetstream.nats.io/v1beta2
kind: Stream
metadata:
  name: invoices
spec:
  name: INVOICES
  storage: file
  retention: workqueue
  discard: new
  subjects:
    - invoices.>
  maxAge: 48h
  maxMsgs: 500000
  maxBytes: 1073741824
