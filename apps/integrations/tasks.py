from chartsift.apps.integrations.alerts import emails, raising, urgent
from chartsift.apps.integrations.inbound import hl7_messages
from chartsift.apps.integrations.webhooks import messages
from chartsift.jobs.clusters import EMAIL_CLUSTER, SENDING_CLUSTER
from chartsift.jobs.kinds import job_kind

job_kind(hl7_messages.IMPORT, cluster="read", label="Importing HL7 messages")(hl7_messages.import_waiting)
job_kind(raising.SEND_EMAILS, cluster=EMAIL_CLUSTER, label="Sending alerts by e-mail")(emails.send_waiting)
job_kind(urgent.SWEEP, cluster="read", label="Looking for urgent documents")(urgent.sweep)
job_kind(messages.SEND, cluster=SENDING_CLUSTER, label="Sending webhook messages")(messages.send_due)
