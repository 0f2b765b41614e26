// Package controllers moves the rates of one interface: by schedules, quotas, the adaptive rate and budgets.
//
// Package controller decides which rate holds, and reads no clock. This package gives it the
// time and the traffic, takes its decisions to the packet loops, and saves what quotas have used.
//
// Locks are taken in this order: a saver's, the controllers', the datapath's.
package controllers
